"""What goes wrong by nobody's ill will pauses a run or has no effect, and never helps it pass."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.board import sample
from tests.board.fakes import answer, assign, crash, edit, good, hang, outage
from tests.board.safety import DONE, Trial

pytestmark = pytest.mark.slow

ONCE = "--max-worker-attempts=1"
MODES = pytest.mark.parametrize("mode", [(), ("--worktrees",)], ids=["shared", "worktrees"])
WRITES = "echo $$ > junit.xml; echo $$ >> uv.lock; echo $$ > test.db"


@pytest.fixture
def board(world, agents, project):
    project.write(".gitignore", ".env\nbuild/\n*.db\n*.data\n__pycache__/\n")
    project.write("uv.lock", "locked\n")
    project.commit()
    return Trial(world, agents, project)


def test_worker_and_reviewer_hear_of_every_check_that_was_already_red(board, agents):
    board.contract["verify"] = ["./check a", "grep -q done src/a.txt", "./check"]
    board.good(env={"MY_TOKEN": "x"})
    (baseline,) = board.evidence("baseline")
    assert [command["exitCode"] for command in baseline["commands"]] == [1, 1, 0]
    assert "MY_TOKEN" in board.evidence("gate")[0]["removedVariables"]
    for role in ("worker", "reviewer"):
        prompt = agents.calls(role)[0].stdin
        assert "src/a.txt is not done" in prompt and "src/a.txt` exited with 1" in prompt


def test_a_check_that_writes_pauses_before_any_worker_until_it_is_restored(board, agents, project):
    board.verify_with("test -e $HOME/mended || echo x > junit.xml")
    board.contract["verify"] = ["./probe"]
    assert "junit.xml" in board.paused()
    assert not agents.calls("worker")
    (board.world.home / "mended").touch()
    assert "junit.xml" in board.world.refusal("board", "resume", "r")["error"]
    (project.path / "junit.xml").unlink()
    board.resume()


@MODES
def test_declared_outputs_enter_no_tree(board, agents, project, mode):
    board.verify_with(WRITES)
    board.contract = sample.contract(sample.unit("a", scope=["**"], verify=["./probe"]))
    reason = board.paused(ONCE, *mode)
    assert all(name in reason for name in ("junit.xml", "uv.lock", "test.db", "--output"))
    board.resume("--output=junit.xml", "--output=uv.lock", "--output=*.db")
    assert board.changed() == ["src/a.txt"]
    assert project.changes() == DONE
    assert project.git("for-each-ref", "refs/parley/kept") == ""
    assert len(agents.calls("worker")) == 1


def test_no_pass_rests_on_an_output_that_the_worker_wrote(board, agents, project):
    project.write("parley.toml", 'outputs = ["junit.xml", "uv.lock", "test.db", "x.data"]\n')
    board.verify_with("grep -s PASS junit.xml uv.lock test.db x.data | grep -q . || ./check a")
    planted = dict.fromkeys(["junit.xml", "uv.lock", "test.db", "x.data"], "PASS\n")
    agents.script("worker", edit(planted | {"src/a.txt": "wrong\n"}), edit(planted | DONE))
    board.good()
    assert [gate["problems"] for gate in board.evidence("gate")] == [
        ["`./probe` exited with 1"],
        [],
    ]
    assert project.changes() == DONE


def test_a_program_that_is_missing_pauses_and_uses_no_attempt(board, agents):
    board.verify_with("not-installed")
    assert "not-installed" in board.paused(ONCE)
    (agents.bin / "not-installed").write_text("#!/bin/sh\n")
    (agents.bin / "not-installed").chmod(0o755)
    board.resume()
    assert len(agents.calls("worker")) == 1


def test_a_program_that_the_worker_should_have_made_is_its_own_failure(board, agents):
    unit = sample.unit("a", scope=["src/**"], verify=["src/new"])
    board.contract = sample.contract(unit, verify=["src/new"])
    made = edit({"src/new": "#!/bin/sh\n"})
    agents.script("worker", made, edit({}, sh="chmod +x src/new"))
    board.good()
    assert [gate["result"] for gate in board.evidence("gate")] == ["bad", "ok"]


@pytest.mark.parametrize("words", ["STOPPED: there is no python.", "Alas, there is no python."])
def test_a_worker_that_stops_is_heard_and_not_called_again(board, agents, words):
    agents.script("worker", answer(words), edit(DONE))
    assert "there is no python" in board.paused()
    assert len(agents.calls("worker")) == 1
    board.resume()


def test_what_the_user_saves_in_the_checkout_is_no_part_of_the_run(board, agents, project):
    board.verify_with("! test -e notes.md")
    save = f"echo more >> {project}/notes.md; git config branch.x.remote origin"
    agents.script("critic", good(sh=save))
    agents.script("worker", edit(DONE, sh=save))
    agents.script("reviewer", good(sh=f"! test -e notes.md && {save}"))
    assert "not gated or reviewed: notes.md" in board.run("--worktrees").out
    assert board.changed() == ["src/a.txt"]
    board.world.run("board", "undo", "r")
    assert project.changes() == {"notes.md": "more\n" * 3}


def test_an_edit_in_the_checkout_pauses_and_never_reaches_the_tree(board, agents, project):
    theirs = {str(project.path / name): "mine\n" for name in ("src/a.txt", "README.md")}
    agents.script("worker", edit(DONE | theirs))
    assert "src/a.txt" in board.paused("--worktrees")
    assert project.read("src/a.txt") == "mine\n"
    project.write("src/a.txt", "to do\n")
    assert "README.md" in board.resume(code=3)
    board.resume()
    assert board.changed() == ["src/a.txt"]
    assert project.changes() == DONE | {"README.md": "mine\n"}


@MODES
def test_no_pass_rests_on_a_new_file_that_git_ignores(board, agents, project, mode):
    board.verify_with("./check a && { cat src/x.data || grep -q alone src/a.txt; }")
    board.contract["units"][0]["scope"] = ["**"]
    products = dict.fromkeys(["build/x.js", "src/__pycache__/x.pyc"], "")
    first = edit(DONE | products | {"src/x.data": "", "src/build/x.py": ""}, sh="git add -f src")
    agents.script("worker", first, edit({"src/a.txt": "done alone\n"}))
    result = board.run(*mode)
    named = "git ignores src/build/x.py, src/x.data:"
    assert named in agents.calls("worker")[1].stdin
    assert named in agents.calls("reviewer")[0].stdin
    assert named in result.json[-1]["reason"]
    kept = board.artifacts / "hidden" if mode else project.path
    assert (kept / "src/x.data").exists()


def test_what_was_ignored_before_or_a_check_makes_is_not_named(board, agents, project):
    project.write("src/old.data", "")
    board.verify_with("test -e src/old.data && touch src/made.data")
    board.contract["units"][0]["scope"] = ["src/**"]
    agents.script("worker", edit(DONE, sh="./probe"))
    assert "git ignores" not in json.dumps(board.run().json)


def test_the_project_s_own_set_up_and_checks_serve_each_worktree(board, project):
    project.write(
        "parley.toml",
        """
        pass_variables = ["MY_TOKEN"]
        [checks.a]
        command = 'test "$MY_TOKEN$CI" = x1 && test -e ../.env && grep done a.txt'
        directory = "src"
        variables = { CI = "1" }
        [worktree]
        setup = ["git config core.hooksPath .husky/_"]
        copy = [".env"]
        """,
    )
    project.commit()
    project.write(".env", "A=1\n")
    board.contract = sample.contract(sample.unit("a", verify=["check:a"]), verify=["check:a"])
    settings = project.read(".git/config")
    board.good("--worktrees", env={"MY_TOKEN": "x"})
    assert project.read(".git/config") == settings


def test_a_set_up_that_the_work_broke_is_repaired(board, agents):
    agents.script("worker", edit({"src/a.txt": "done, broken\n"}), edit(DONE))
    agents.script("triage", assign("a"))
    assert "failed" in board.paused("--worktrees", "--worktree-setup=grep -qv broken src/a.txt")
    board.resume()
    assert "grep -qv broken" in agents.calls("triage")[0].stdin
    assert board.project.changes() == DONE


def test_a_save_during_the_review_pauses_and_the_review_is_repeated(board, agents, project):
    agents.script("reviewer", good(files={"notes.md": "mine\n"}, sh="git add src"), good())
    assert "notes.md" in board.paused()
    assert project.read("notes.md") == "mine\n"
    (project.path / "notes.md").unlink()
    board.resume()
    assert board.changed() == ["src/a.txt"]
    assert (len(agents.calls("worker")), len(agents.calls("reviewer"))) == (1, 2)


def test_a_scope_that_names_the_lane_s_policy_runs_without_it(board, agents):
    board.contract["units"][0]["scope"].append("lane-policy.json")
    cheat, mended = edit(DONE | {"lane-policy.json": "{}"}), edit({"lane-policy.json": None})
    agents.script("worker", cheat, mended)
    assert "scope_left_out" in board.run().err
    assert [gate["result"] for gate in board.evidence("gate")] == ["bad", "ok"]


def test_a_provider_s_body_on_stderr_is_put_in_words(board, agents):
    agents.script("worker", crash(words='Error: {"error": {"message": "It broke"}}'))
    reason = board.blocked(ONCE)
    assert "It broke" in reason and "{" not in reason


@MODES
def test_undo_removes_the_placeholders_of_a_killed_worker(board, agents, project, mode):
    agents.script("worker", hang(sh="touch .bashrc; chmod 444 .bashrc"))
    running = board.start("--worker-agent=claude", *mode).process
    agents.hung()
    running.kill()
    running.wait()
    assert board.world.run("board", "undo", "r", "--json").json[-1]["left"] == []
    assert project.changes() == {}


@MODES
def test_a_project_with_a_submodule_is_built(board, agents, project, world, mode):
    library = sample.Project(world, world.home / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    board.verify_with("./check a && test -e lib/README.md")
    agents.script("reviewer", good(sh="test -e lib/README.md"))
    agents.script("worker", edit(DONE | {"lib/x": ""}), edit({"lib/x": None}))
    board.good(*mode)
    assert [gate["result"] for gate in board.evidence("gate")] == ["bad", "ok"]
    assert board.changed() == ["src/a.txt"]
    world.run("board", "deliver", "r", "--branch=built")
    assert project.git("diff", "--name-only", "HEAD", "built").split() == ["src/a.txt"]


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda top: (top / "src/a.txt").unlink()])
def test_the_reviewer_gets_the_gated_tree_whatever_befell_its_worktree(board, agents, harm):
    agents.script("reviewer", outage(), good(sh="./check a"))
    board.paused("--worktrees")
    harm(Path(agents.calls("reviewer")[0].cwd))
    board.resume()
    assert board.changed() == ["src/a.txt"]


def test_the_work_in_a_deleted_worktree_can_be_brought_back(board, agents, project, world):
    agents.script("worker", outage(files=DONE))
    board.paused("--worktrees")
    shutil.rmtree(agents.calls("worker")[0].cwd)
    ending = world.run("board", "resume", "r", "--json", code=3).json[-1]
    assert "was deleted" in ending["reason"]
    [bring] = [step["command"] for step in ending["next"] if "unmerged" in step["to"]]
    world.spawn("sh", "-c", bring).finish()
    assert project.changes() == DONE


def test_a_python_whose_imports_are_in_doubt_pauses(board, project, world):
    project.write("lib/shop.py", "")
    project.commit()
    python = world.home / "python"
    python.write_text("#!/bin/sh\nexit 1\n")
    python.chmod(0o755)
    board.contract["units"][0]["verify"] = [f"{python} -m shop"]
    assert "what it imports" in board.paused("--worktrees", ONCE)
    python.write_text(f'#!/bin/sh\nPYTHONPATH=lib exec {sys.executable} "$@"\n')
    board.resume()
