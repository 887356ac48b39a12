import os
import shutil
import sys
import venv
from functools import partial

import pytest

from parley_client.errors import ParleyError
from parley_client.repo import environments, python_imports, runner, worktrees
from parley_client.repo.snapshots import WorkTree


def create(repo, name="unit"):
    path, baseline = repo.root.with_name(name), repo.mark()
    worktrees.create(repo.root, path, head=baseline.head, tree=baseline.tree)
    return path


def test_a_worktree_holds_the_dirty_baseline_and_leaves_no_trace(repo, tmp_path):
    repo.inner("sub")
    repo.commit()
    repo.write("a.txt", "dirty\n")
    repo.write("untracked")
    repo.write(".env")
    (repo.root / "tests/t.py").unlink()
    path = create(repo)
    assert WorkTree(path, tmp_path / "cache").snapshot().tree == repo.before.tree
    assert not (path / ".env").exists() and os.listdir(path / "sub") == []
    (path / "linked").symlink_to(repo.root / "sub")
    worktrees.remove(repo.root, path)
    worktrees.remove(repo.root, path)
    assert not path.exists() and not repo.since()
    assert repo.git("worktree", "list").count("\n") == 0


def test_settings_changed_from_a_worktree_break_the_projects_seal(repo):
    repo.git("-C", create(repo), "config", "alias.x", "status")
    assert repo.since().seal == ["git config alias.x"]


def test_a_worktree_of_a_sparse_checkout(repo, tmp_path):
    repo.git("sparse-checkout", "set", "elsewhere")
    path = create(repo)
    assert (path / "tests/t.py").exists()
    assert WorkTree(path, tmp_path / "cache").snapshot().tree == repo.before.tree


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda path: (path / ".git").unlink()])
def test_a_damaged_worktree_is_replaced(repo, damage):
    path = create(repo)
    (path / "left over").touch()
    damage(path)
    assert sorted(os.listdir(create(repo))) == [".git", ".gitignore", "a.txt", "tests"]


def test_what_we_did_not_make_stays(repo):
    theirs = repo.root.with_name("theirs")
    repo.git("worktree", "add", "--detach", theirs)
    plain = repo.write("../plain/a.txt").parent
    for path in (theirs, plain, repo.root):
        with pytest.raises(ParleyError, match="did not make"):
            worktrees.remove(repo.root, path)
        assert (path / "a.txt").exists()


FINDER = """
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{!r}])
sys.meta_path.insert({}, Finder)
"""


@pytest.mark.parametrize("form", ["path", "finder", "overriding finder"])
async def test_an_editable_install_does_not_run_the_main_checkout(repo, tmp_path, form):
    source = str(repo.write("src/pkg/__init__.py", "print('main')").parent.parent)
    repo.write("check.py", "import pkg")
    venv.create(repo.root / "build", symlinks=True)
    (site,) = repo.root.glob("build/lib/*/site-packages")
    (site / "editable.pth").write_text(source if form == "path" else "import finder")
    (site / "finder.py").write_text(FINDER.format(source, 9 if form == "finder" else 0))
    path = create(repo)
    (path / "src/pkg/__init__.py").write_text("print('worktree')")
    argv, env = ["python", "check.py"], {"PATH": str(repo.root / "build/bin")}
    assert (await runner.run(argv, cwd=path, env=env, timeout=90)).stdout == b"main\n"
    places = {"main": repo.root, "worktree": path}
    confined = partial(python_imports.confined, argv, env, **places, setup_option="setup")
    if form == "overriding finder":
        with pytest.raises(ParleyError, match="own environment, with `setup`"):
            await confined()
    else:
        env = await confined()
        assert (await runner.run(argv, cwd=path, env=env, timeout=90)).stdout == b"worktree\n"


async def test_stale_bytecode_is_not_run(tmp_path):
    argv = [sys.executable, "-S", "-c", "import module"]
    for word in ("old", "new"):
        (tmp_path / "module.py").write_text(f"print('{word}')")
        os.utime(tmp_path / "module.py", (1e9, 1e9))
        env = environments.for_command(tmp_path / word, {})
        done = await runner.run(argv, cwd=tmp_path, env=env, timeout=90)
        assert done.stdout.decode() == f"{word}\n"
