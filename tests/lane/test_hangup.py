"""A landing whose terminal closes ends as it does on Ctrl+C. A closed pipe loses no work."""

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


def test_a_landing_is_finished_although_its_pipe_has_closed(repo):
    for name in "abc":
        ready(repo, name)
    repo.during_gate("sleep 0.6")  # Past the first look at the pipe.
    process = repo.world.start("lane", "land", cwd=repo.root).process
    process.stdout.close()
    assert process.wait(TIMEOUT) == 0
    assert [each["state"] for each in deliveries(repo).values()] == ["landed"] * 3


def test_a_watch_ends_with_its_pipe(repo):
    ready(repo, "a")
    process = repo.world.start("lane", "land", "--watch", cwd=repo.root).process
    process.stdout.close()
    assert process.wait(TIMEOUT) == 0
    land(repo)
    assert "a" in repo.files() and repo.remote_tip() == repo.tip()
