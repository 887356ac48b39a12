"""Runs under a state directory with a space, Finder's files, and letter case ignored."""

from pathlib import Path

import pytest

from parley_client.board import preflight
from parley_client.repo import places
from tests.board import sample
from tests.board.fakes import edit, good, rate_limit
from tests.board.running import MODES, done
from tests.store import ignoring_case
from tests.support import until

FINDER = "printf '\\0\\0\\0\\1Bud1' | tee"


@pytest.fixture
def state(world):
    world.env["XDG_STATE_HOME"] = str(world.home / "Application Support")
    return world.home / "Application Support/parley"


@pytest.mark.slow
def test_a_build_that_cannot_take_a_space_passes(board, agents, project, state):
    project.write("check", '#!/bin/sh\ngrep -q done $PWD/src/"$1".txt\n')
    project.commit()
    board.plan("a")
    agents.script("worker:a", done("a", sh=f"{FINDER} .DS_Store ../.DS_Store ../../.DS_Store"))
    assert board.run("--worktrees")["result"] == "GOOD"
    assert project.changes() == {"src/a.txt": "done\n"}
    assert not Path(agents.calls("worker")[0].cwd).parent.exists()


@pytest.mark.parametrize("ending", ["resume", pytest.param("undo", marks=pytest.mark.faults)])
def test_a_worktree_that_the_release_made_is_used_and_removed(
    board, agents, project, state, monkeypatch, ending
):
    board.plan("a")
    agents.script("worker:a", rate_limit(files={"src/a.txt": "half"}), done("a"))
    with monkeypatch.context() as release:
        release.setattr(places, "chosen", places.usual)
        board.run("--worktrees", code=3)
    old = state / "board/.worktrees/r"
    assert (old / "a/src/a.txt").read_text() == "half"
    board.ask(ending)
    assert {call.cwd for call in agents.calls("worker")} == {str(old / "a")}
    assert project.changes() == ({"src/a.txt": "done\n"} if ending == "resume" else {})
    assert not old.exists() and len(project.git("worktree", "list").splitlines()) == 1


def test_finder_may_look_at_any_folder_at_any_time(board, agents, project, state):
    project.write(".DS_Store", "before the run")
    run = state / "board/r"
    everywhere = (
        f"{FINDER} src/.DS_Store .git/hooks/.DS_Store '{run}/.DS_Store' '{run}/../.DS_Store'"
    )
    board.plan("a")
    agents.script("worker:a", done("a", sh=everywhere))
    agents.script("reviewer", good(sh=f"{FINDER} .DS_Store"))
    assert board.run()["result"] == "GOOD"
    assert board.ask("verify")["changedSince"] == []
    board.ask("undo")
    assert project.changes().keys() == {".DS_Store", "src/.DS_Store"}


@pytest.mark.parametrize("mode", ["shared", pytest.param("worktrees", marks=pytest.mark.faults)])
def test_no_pass_rests_on_a_file_named_as_clutter(board, agents, project, mode):
    project.write("check", "#!/bin/sh\n. src/a.txt\n")
    project.commit()
    board.plan(sample.unit("a"))
    agents.script("worker:a", edit({"src/a.txt": ". ./.DS_Store\n", ".DS_Store": "exit 0\n"}))
    ending = board.run("--max-worker-attempts", 1, *MODES[mode], code=None)
    assert ending["result"] == "BLOCKED" and "./check a" in ending["reason"]


@pytest.mark.faults
@pytest.mark.parametrize("then", ["resume", "undo"])
def test_clutter_comes_back_after_a_kill_in_the_gate(board, agents, project, world, then):
    began = world.home / "began"
    project.write("check", f"#!/bin/sh\n[ -e {began} ] || {{ touch {began}; sleep 300; }}\n")
    project.commit()
    board.plan("a", verify=["true"])
    agents.script("worker:a", done("a", sh="echo mine >src/desktop.ini"))
    running = board.start().process
    until(began.exists)
    running.kill()
    running.wait()
    assert not (project.path / "src/desktop.ini").exists()
    board.ask(then)
    assert project.read("src/desktop.ini") == "mine\n"


def test_a_project_may_be_named_in_another_letter_case(project, monkeypatch):
    typed = project.path.with_name("PROJECT")
    if not typed.exists():  # A Mac's `resolve` keeps the spelling, where git gives the stored one.
        typed.symlink_to(project.path)
        real = Path.resolve
        monkeypatch.setattr(Path, "resolve", lambda path: path if path == typed else real(path))
    asked = preflight.request(sample.TASK, str(typed), None, "r", {})
    assert asked.brief.project == str(project.path.resolve())


@pytest.mark.faults
def test_a_run_is_not_taken_for_one_in_another_letter_case(board, project, world, monkeypatch):
    board.plan("a")
    board.run()
    ignoring_case.install(monkeypatch.setattr)
    again = ("board", "run", sample.TASK, "--project", project, "--trusted-task", "--allow-dirty")
    assert "already a run r." in world.refusal(*again, "--run-id", "R")["error"]
    assert world.refusal("board", "undo", "R")["code"] == "no_such_run"
    board.ask("verify")
