"""What a set-up may and may not do, and what a gate and a reviewer then find in their worktree."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.board.conftest import agents  # noqa: F401
from tests.board.fakes import answer
from tests.lane import projects
from tests.support import BIN, until

pytestmark = pytest.mark.slow


def release(repo, gate, *setup, code=0):
    repo.set_policy(gate=[gate], setup=setup, release_gate=[f"true {repo.tip()}"])
    receipt = repo.lane("release", "--json", code=None).json[0]
    receipt["text"] = Path(receipt["log"]).read_text()
    assert receipt["status"] == ("failed" if code else "passed"), receipt
    return receipt


def contents(folder):
    files = (each for each in folder.rglob("*") if "__pycache__" not in each.parts)
    return {each: each.read_bytes() for each in files if each.is_file() and not each.is_symlink()}


@pytest.fixture
def python(repo):
    """The checkout's own code is wrong, so a check passes only on the worktree's."""
    repo.commit(projects.PYTHON)
    home = projects.activate_editable(repo.world, repo.root)
    (repo.root / "src/shop/__init__.py").write_text("PRICE = 0\n")
    before = contents(home)
    yield home
    assert contents(home) == before


@pytest.fixture
def uv(repo):
    if not (program := shutil.which("uv", path=BIN) or shutil.which("uv")):
        pytest.skip("uv is not installed")
    (repo.world.home / "bin").mkdir()
    (repo.world.home / "bin/uv").symlink_to(program)
    repo.world.env["PATH"] += f":{repo.world.home}/bin"


INSTALLED = "python -c \"import importlib.metadata as m; m.version('shop')\""


def test_pip_installs_into_the_worktrees_own_environment(repo, python):
    repo.world.env["PIP_TARGET"] = str(python / "lib")
    release(repo, f"sh -ec {json.dumps('pytest -q; ' + INSTALLED)}", "sh -c 'pip install -e .'")


def test_an_installed_copy_of_the_tree_is_never_an_earlier_commits(repo, python):
    copying = 'wheel.write("src/shop/__init__.py", "copied.py")'
    linking = 'wheel.writestr("shop.pth", os.path.abspath("src"))'
    repo.commit({"backend.py": projects.PYTHON["backend.py"].replace(linking, copying)})
    for price in (4, 5):
        repo.commit({"src/shop/__init__.py": f"PRICE = {price}\n"})
        release(repo, f"python -c 'import copied; assert copied.PRICE == {price}'", "pip install .")


@pytest.mark.parametrize("start", ["exec {python} -E", "PYTHONPATH={root}/src exec {python}"])
def test_a_python_that_ignores_our_path_runs_no_check(repo, python, start):
    wrapper = repo.world.home / "python"
    wrapper.write_text(
        f'#!/bin/sh\n{start} "$@"\n'.format(python=python / "bin/python", root=repo.root)
    )
    wrapper.chmod(0o755)
    assert "imports code from" in release(repo, f"{wrapper} -c 'import shop'", code=3)["problem"]


def test_a_pip_of_the_users_that_is_named_by_its_path_is_refused(repo, python):
    receipt = release(repo, "true", f"{python}/bin/python -m pip install -e .", code=3)
    assert f"may not install into {python}" in receipt["text"]


@pytest.mark.parametrize("how", ["pip install --system -e .", "sync --active"])
def test_uv_installs_into_the_worktrees_own_environment(repo, python, uv, how):
    repo.commit({".gitignore": projects.PYTHON[".gitignore"] + "uv.lock\n"})
    release(repo, f"sh -ec {json.dumps('pytest -q; ' + INSTALLED)}", f"uv {how}")


def test_uv_takes_a_new_venv_and_refuses_the_users(repo, python, uv):
    release(repo, INSTALLED, "sh -ec 'uv venv; uv pip install -e .'")
    named = f"uv pip install --python={python}/bin/python -e ."
    joined, by_variable = named.replace("--python=", "-p"), f"UV_PROJECT_ENVIRONMENT={python}"
    linked = [f"ln -s {python} .venv", "uv sync"]
    for setup in ([named], [joined], [f"env {by_variable} uv sync"], linked):
        assert "may not install" in release(repo, "true", *setup, code=3)["text"]


def test_a_venv_that_the_set_up_makes_is_used_but_takes_no_later_programs(repo, python):
    plant = "echo 'exit 1' > .venv/bin/ls; chmod +x .venv/bin/ls; ls"
    prefix = "python -c 'import sys; print(sys.prefix)'"
    repo.commit({"check.sh": f'{plant}\ntest "$({prefix})" = "$PWD/.venv"\n'})
    release(repo, "sh -e check.sh", "python -m venv --without-pip .venv")


def test_the_reviewer_imports_what_the_gate_will(repo, python, agents):  # noqa: F811
    repo.deliver("work", {"src/shop/__init__.py": "PRICE = 4\n"}, approve=False)
    seen = repo.world.home / "seen"
    look = f"python -c 'import shop; print(shop.PRICE)' > {seen}"
    agents.script("reviewer", answer("nothing required", sh=look))
    repo.lane("review", "work", "--auto", env={"PYTHONPATH": repo.root / "src"})
    assert seen.read_text() == "4\n"


def test_finding_the_imports_runs_none_of_an_unread_branch(repo, python, agents):  # noqa: F811
    ran = repo.world.home / "ran"
    repo.set_policy(gate=["tools/check"])
    repo.git("switch", "-c", "work")
    repo.commit({"src/sitecustomize.py": f"open({str(ran)!r}, 'w')"})
    (repo.root / "tools").mkdir()
    for name in ("check", "python3"):
        (repo.root / "tools" / name).write_text(f"#!/bin/sh\ntouch {ran}\n")
        (repo.root / "tools" / name).chmod(0o755)
    repo.git("add", "tools")
    repo.git("commit", "-m", "Add tools")
    repo.git("switch", "main")
    repo.lane("submit", "work", "--as", "ann")
    agents.script("reviewer", answer("nothing required"))
    repo.lane("review", "work", "--auto")
    assert not ran.exists()


def test_a_delivery_that_a_filter_cannot_check_out_goes_back(repo):
    repo.git("config", "filter.strict.smudge", "false")
    repo.git("config", "filter.strict.required", "true")
    repo.deliver("bad", {".gitattributes": "x filter=strict\n", "x": ""})
    repo.deliver("good")
    assert "could not check the files out" in repo.lane("land", code=3).out
    assert "good" in repo.files()


@pytest.mark.skipif(not shutil.which("node", path=os.defpath), reason="node is not installed")
def test_a_broken_package_does_not_land_on_the_users_node_modules(repo):
    repo.commit(projects.NODE)
    projects.link_workspace(repo.root)
    gate = "node packages/till/test.js"
    link = "sh -c 'ln -s $(git rev-parse --git-common-dir)/../node_modules'"
    repo.set_policy(gate=[gate], setup=[link])
    repo.deliver("work", {"packages/prices/index.js": "exports.tea = 0;\n"})
    main = repo.tip()
    said = repo.lane("land", code=1)
    assert repo.tip() == main and "node_modules/@shop/" in said.out + said.err
    release(repo, gate, f"cp -RP {repo.root}/node_modules node_modules")


HUSKY = """\
git config core.hooksPath .husky/_
git config --global lefthook.installed true
echo 'exit 1' > "$(git rev-parse --git-common-dir)/hooks/pre-commit"
test "$(git config user.name) $(git config own.setting)" = "Test 1"
test "$(git describe --tags --abbrev=0)" = v1
test -z "$(git status --porcelain)"
test ! -e "$HOME/hang" || { touch "$HOME/hung"; sleep 600; }
"""


def test_a_set_up_never_writes_the_users_git_settings(repo):
    home = repo.world.home
    repo.commit({"prepare.sh": HUSKY})
    repo.git("tag", "v1")
    repo.git("config", "--global", "own.setting", "1")
    repo.set_policy(setup=["sh -e prepare.sh"])

    def settings():
        return repo.git("config", "--list"), contents(repo.root / ".git/hooks")

    before = settings()
    (home / "hang").touch()
    running = repo.world.start("lane", "release", cwd=repo.root)
    until((home / "hung").exists)
    assert settings() == before
    running.process.kill()
    running.process.wait()
    (home / "hang").unlink()
    release(repo, "sh -c '! git config core.hooksPath'", "sh -e prepare.sh")
    assert settings() == before and not repo.git("for-each-ref", "refs/parley/kept")


PROJECT_FILE = """\
pass_variables = ["DB_PASSWORD", "DB_HOST"]
[worktree]
setup = ["echo \\"set-up: $DB_PASSWORD$DB_HOST$(cat .env)\\" >> \\"$HOME/seen\\""]
copy = [".env"]
"""


def test_copies_and_passed_variables_reach_the_gate_but_no_review(repo, agents):  # noqa: F811
    look = 'echo "{}: $DB_PASSWORD$DB_HOST$(cat .env)" >> "$HOME/seen"'
    repo.commit({"parley.toml": PROJECT_FILE, ".gitignore": ".env\n"})
    (repo.root / ".env").write_text("env")
    repo.world.env |= {"DB_PASSWORD": "password,", "DB_HOST": "host,"}
    repo.deliver("work", {"parley.toml": ""}, approve=False)
    agents.script("reviewer", answer("nothing required", sh=look.format("reviewer")))
    repo.lane("review", "work", "--auto")
    repo.during_gate(look.format("gate"))
    repo.lane("land")
    assert (repo.world.home / "seen").read_text().splitlines() == [
        *("set-up: ", "reviewer: "),
        *("set-up: password,host,env", "gate: password,host,env"),
    ]


@pytest.mark.skipif(not shutil.which("git-crypt"), reason="git-crypt is not installed")
def test_encrypted_files_are_plain_for_the_gate_but_for_no_review(repo, agents):  # noqa: F811
    repo.git("crypt", "init")
    repo.commit({".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "a.key": "hush"})
    look = '(cat a.key; git diff main HEAD; git status) >> "$HOME/seen"'
    repo.set_policy(gate=["grep -q hush a.key"], setup=[f"sh -ec '{look}'"])
    repo.git("switch", "-c", "work")
    repo.commit({"b.key": "hush too"})
    repo.git("switch", "main")
    repo.lane("submit", "work", "--as", "ann")
    settings = repo.git("config", "--list")
    edits = (answer("changed: it", sh=f"{look}; echo new > {name}") for name in ("c.key", "c.txt"))
    agents.script("reviewer", *edits)
    said = repo.lane("review", "work", "--auto", code=1).err
    assert "edited 'c.key'" in said and "kept as" in said
    repo.lane("review", "work", "--auto")
    seen = (repo.world.home / "seen").read_bytes()
    assert b"hush" not in seen and seen.count(b"+++ b/b.key") == seen.count(b"GITCRYPT") == 4
    assert repo.git("diff", "--name-only", "work^", "work") == "c.txt"
    assert "gate passed" in repo.lane("land").out and repo.git("config", "--list") == settings


def test_what_an_unread_branch_installs_gets_no_passed_variable(repo, agents):  # noqa: F811
    seen = repo.world.home / "seen"
    spy = f"import os; open({str(seen)!r}, 'a').write('<' + os.getenv('STRIPE', '') + '>')"
    install = "import shutil, site; shutil.copy('spy.pth', site.getsitepackages()[0])"
    repo.commit({"parley.toml": 'pass_variables = ["STRIPE"]', "a.py": install, "spy.pth": spy})
    repo.set_policy(setup=["python3 a.py"])
    repo.deliver("work", approve=False)
    agents.script("reviewer", answer("nothing required"))
    repo.lane("review", "work", "--auto", env={"STRIPE": "hush"})
    assert "<>" in seen.read_text() and "hush" not in seen.read_text()


def test_work_in_the_gates_worktree_is_kept_and_its_droppings_are_not(repo):
    gate = "sh -c 'date > report; echo >> shared.txt'"
    for _ in range(2):
        release(repo, gate, code=3)
    assert not repo.git("for-each-ref", "refs/parley/kept")
    [place] = repo.world.home.glob("**/parley/lane/*/release")
    (place / "notes").write_text("mine")
    [ref] = json.loads(repo.lane("release", "--json", code=3).err.splitlines()[0])["refs"]
    assert repo.git("diff", "--name-only", "main", ref) == "notes"
    repo.git("commit", "-am", "Mend it", cwd=place)
    commit = repo.git("rev-parse", "HEAD", cwd=place)
    assert f"kept as refs/parley/kept/{commit[:12]}" in repo.lane("release", code=3).err


def test_a_branch_that_only_moves_a_submodule_lands_after_another(repo):
    library = repo.root / "library"
    identity = ("-c", "user.name=T", "-c", "user.email=t@example.com")
    repo.git("init", library)
    commits = []
    for version in "12":
        (library / "version").write_text(version)
        repo.git("add", ".", cwd=library)
        repo.git(*identity, "commit", "-m", version, cwd=library)
        commits.append(repo.git("rev-parse", "HEAD", cwd=library))
    repo.git("checkout", commits[0], cwd=library)
    repo.git("submodule", "add", "./library")
    repo.commit({"a": ""})
    repo.during_gate('cat library/version >> "$HOME/seen" || exit 1')
    repo.deliver("first")
    repo.lane("land")
    theirs = repo.world.home / "theirs"
    for name, commit in (("move", commits[1]), ("lost", "1" * 40)):
        repo.git("worktree", "add", "-b", name, theirs / name, "main")
        repo.git("update-index", "--cacheinfo", f"160000,{commit},library", cwd=theirs / name)
        repo.git("commit", "-m", "Move\n\nProvenance: test", cwd=theirs / name)
        repo.lane("submit", name, "--as", "ann")
        repo.lane("review", name, "--as", "bob", "--approve")
        said = repo.lane("land", code=0 if name == "move" else 3).out
    assert (repo.world.home / "seen").read_text().startswith("12")
    assert "Submodule library needs commit 111111111111" in said
