"""A landing whose terminal or pipe closes ends as it does on Ctrl+C."""

import psutil
import pytest

from tests.lane.commands import deliveries, land, ready
from tests.support import TIMEOUT, until
from tests.terminals import PARENTS, terminal

pytestmark = pytest.mark.faults


@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.parametrize("line", ["land --watch", "release"])
def test_a_closed_terminal_ends_the_gate_and_blames_nobody(repo, line, parent):
    ready(repo, "a")
    pid = repo.world.home / "pid"
    repo.during_gate(f"echo $$ > {pid}.new; mv {pid}.new {pid}; exec sleep 600")
    command = ("parley", "lane", *line.split())
    with terminal(repo.world, *command, parent=parent, cwd=repo.root) as window:
        until(pid.exists)
        assert window.hang_up() == 130
    assert not psutil.pid_exists(int(pid.read_text()))
    assert deliveries(repo)["a"]["state"] == "queued"
    repo.during_gate("")
    assert land(repo)["a"]["state"] == "landed"


@pytest.mark.parametrize("parent", PARENTS)
def test_an_idle_watch_gives_up_the_lane(repo, parent):
    command = ("parley", "lane", "land", "--watch")
    with terminal(repo.world, *command, parent=parent, cwd=repo.root) as window:
        window.expect("Holding the lane")
        assert window.hang_up() == 130
    assert land(repo) == {}


def test_a_closed_pipe_is_not_a_finished_landing(repo):
    ready(repo, "a")
    process = repo.world.start("lane", "land", "--watch", cwd=repo.root).process
    process.stdout.close()
    assert process.wait(TIMEOUT) == 130
    land(repo)
    assert "a" in repo.files() and repo.remote_tip() == repo.tip()
