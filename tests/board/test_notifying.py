"""The person hears of a run that pauses, dies or ends."""

import pytest

from tests.board.fakes import hang, rate_limit
from tests.board.running import done
from tests.person.phone import Phone


@pytest.mark.slow
def test_a_pause_is_told_and_so_is_an_end_while_no_daemon_ran(board, agents, world):
    phone = Phone(world)
    world.start_daemon()
    board.plan("a")
    agents.script("worker:a", rate_limit(), done("a"))
    board.run(code=3)
    paused = phone.next()
    assert (paused["event"], paused["channel"], paused["role"]) == ("board", "board-r", None)
    assert paused["text"].startswith("Board run r has paused: ") and "rate limit" in paused["text"]
    world.stop_daemon()
    board.ask("resume")
    world.start_daemon()
    assert phone.next()["text"].startswith("Board run r ended GOOD")


@pytest.mark.slow
def test_a_run_that_is_killed_is_told(board, agents, world):
    phone = Phone(world)
    world.start_daemon()
    board.plan("a")
    agents.script("worker:a", hang())
    running = board.start()
    agents.hung()
    running.process.kill()
    assert phone.next()["text"] == "Board run r was interrupted"
