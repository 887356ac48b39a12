import json
import signal
import sys
from itertools import cycle
from pathlib import Path

import pytest

from parley_client import ParleyError
from parley_client.board import contract
from tests.board import sample
from tests.board.fakes import bad, good, hang, rate_limit
from tests.board.running import MODES, done, repair
from tests.support import until

pytestmark = pytest.mark.slow

DYING = Path(__file__).with_name("dying.py")


@pytest.mark.faults
@pytest.mark.parametrize("mode", MODES)
def test_killed_at_every_step_it_resumes_to_the_same_tree(board, agents, project, world, mode):
    """Each step dies twice: with its work done but not recorded, and just after the record."""
    board.plan("a", "b")
    agents.rule("worker:a", done("a", "done well\n"), prompt="It is sloppy.")
    agents.rule("worker:a", done("a"), prompt="`./check a` exited")
    agents.rule("worker:a", done("a", "wrong\n"))
    agents.rule("reviewer", good(), holds={"src/a.txt": "well"})
    agents.rule("reviewer", bad("a", "src/a.txt", "It is sloppy."))
    agents.script("triage", repair("a"))
    # No bound has room to spare.
    flags = ("--max-rounds", 2, "--max-plan-revisions", 0, "--run-id", "r", *MODES[mode])
    command = ("run", sample.TASK, "--project", project, "--trusted-task", *flags)
    deaths = 0
    for when in cycle(("before", "after")):
        result = world.spawn(sys.executable, DYING, when, "board", *command).finish(None)
        if result.code != -signal.SIGKILL:
            break
        deaths, command = deaths + 1, ("resume", "r")

    assert result.code == 0, result
    assert project.changes() == {"src/a.txt": "done well\n", "src/b.txt": "done\n"}
    assert len(project.git("worktree", "list").splitlines()) == 1
    finished = [step for step in board.ask("show")["steps"] if step["event"] == "finish"]
    assert len(finished) == {"shared": 19, "worktrees": 22}[mode]
    assert deaths == 2 * len(finished)
    assert [len(agents.calls(role)) for role in ("coordinator", "critic")] == [2, 2]
    assert [m["text"] for m in world.log("board-r")].count("b: gate green") == 1
    board.ask("verify")


def test_a_rate_limit_pauses_the_run_and_uses_no_attempt(board, agents, project):
    board.plan("a", "b")
    agents.script("worker:b", rate_limit(), done("b"))
    ending = board.run("--max-worker-attempts", 1, code=3)
    assert "rate limit" in ending["reason"] and "parley board resume r" in ending["reason"]
    assert board.ask("status")["state"] == "paused"
    shown = board.world.run("status").out.partition("Board\n")[2]
    assert shown.startswith("  paused  ") and "parley board resume r" in shown
    project.write("README.md", "Mine.\n")
    assert "README.md" in board.refusal("resume")["error"]
    project.write("README.md", "A sample.\n")
    assert board.ask("resume")["result"] == "GOOD"
    assert board.roles()[2:] == ["worker:a", "worker:b", "worker:b", "reviewer"]


def test_a_pause_lets_parallel_workers_finish(board, agents, world):
    board.plan("a", "b")
    a_may_end, b_may_end = world.home / "a", world.home / "b"
    agents.script("worker:a", done("a", wait_for=a_may_end))
    agents.script("worker:b", rate_limit(wait_for=b_may_end), done("b"))
    running = board.start("--worktrees")
    until(lambda: len(agents.calls("worker")) == 2, "both workers")
    b_may_end.touch()
    until(
        lambda: any(step.get("result") == "paused" for step in board.ask("show")["steps"]),
        "the pause",
    )
    a_may_end.touch()
    running.finish(3)
    board.ask("resume")
    assert len(agents.calls("worker:a")) == 1


def test_ctrl_c_stops_the_worker_and_remembers_what_it_left(board, agents, project):
    board.plan("a")
    agents.script("worker:a", hang(files={"src/a.txt": "half\n"}), done("a"))
    running = board.start()
    agents.hung()
    running.process.send_signal(signal.SIGINT)
    assert "parley board resume r" in running.finish(130).err
    board.ask("resume")
    assert board.ask("status")["spent"]["worker"]["calls"] == 2
    assert project.changes() == {"src/a.txt": "done\n"}


def test_what_the_user_writes_after_a_kill_is_not_taken_for_the_workers(board, agents, project):
    board.plan("a")
    agents.script("worker:a", hang(files={"src/a.txt": "half\n"}), done("a"))
    running = board.start()
    agents.hung()
    running.process.kill()
    running.finish(None)
    project.write("mine.txt", "Mine.\n")
    refusal = board.refusal("resume")
    assert refusal["code"] == "changed_since" and "mine.txt" in refusal["error"]
    (project.path / "mine.txt").unlink()
    assert board.ask("resume")["result"] == "GOOD"


def test_a_sealed_contract_stays_valid_when_more_commands_are_refused():
    unit = {"id": "a", "goal": "A.", "scope": ["a"], "verify": ["pi -v"], "acceptance": ["It is."]}
    document = {"version": 1, "task": "T.", "units": [unit], "verify": ["pi -v"]}
    with pytest.raises(ParleyError, match="starts an agent"):
        contract.parse(document)
    assert contract.sealed(json.dumps(document).encode()).units[0].verify == ("pi -v",)
