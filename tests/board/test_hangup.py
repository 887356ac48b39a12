"""A run whose terminal or pipe closes is paused as it is by Ctrl+C."""

import os

import pytest

from tests.board import sample
from tests.board.fakes import hang
from tests.board.running import done
from tests.board.safety import survivors
from tests.terminals import PARENTS, terminal

pytestmark = pytest.mark.faults


@pytest.mark.parametrize("parent", PARENTS)
def test_a_closed_terminal_stops_the_agents_and_pauses_the_run(board, agents, world, parent):
    board.plan("a")
    agents.script("worker:a", hang(), done("a"))
    run = ("build-it-out", sample.TASK, "--project", board.project, "--trusted-task", "--run-id=r")
    with terminal(world, *run, parent=parent) as window:
        pids = agents.hung()
        assert window.hang_up() == 130
    assert survivors(pids) == []
    assert "paused: Interrupted" in world.run("board", "show", "r").out
    assert board.ask("resume")["result"] == "GOOD"


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_closed_pipe_pauses_the_run_and_is_an_error(board, agents, flags):
    board.plan("a")
    agents.script("worker:a", hang())
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        running = board.start(*flags, stdout=pipe)
    agents.hung()  # Any sooner, and there might be no run yet to pause.
    os.close(reader)
    assert "The output was closed" in running.finish(1).err
    board.plan("a")
    assert board.ask("resume")["result"] == "GOOD"
