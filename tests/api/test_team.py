"""Tasks, states and hand-over in the library."""

from contextlib import ExitStack

import pytest

from parley_client import Channel, ParleyError
from tests.support import posix_only
from tests.wake.agents import Claude


@pytest.fixture
def joined(routed, monkeypatch):
    for name in ("HOME", "PARLEY_DAEMON"):
        monkeypatch.setenv(name, routed.env[name])
    with ExitStack() as stack:

        def join(role, sid=None, **options):
            channel = stack.enter_context(Channel("c", role, sid=sid or role, home=routed.store))
            channel.join(**options)
            return channel

        yield join


def test_a_task_from_its_sending_to_its_end(joined):
    lead, a, b = map(joined, ("lead", "a", "b"))
    first = lead.send("Parse.\nWith care.", broadcast=True, task=True)
    second = lead.send("Test.", to="b", task=True, after=first)
    assert [(m.task, m.task_state) for m in b.receive(0)] == [(first, "open"), (second, "waiting")]
    a.send("Mine.", ack=first)
    with pytest.raises(ParleyError, match="held by a"):
        b.send("Mine.", ack=first)
    assert [(t.sender, t.holder, t.state, t.title, t.waits_for) for t in lead.tasks()] == [
        ("lead", "a", "claimed", "Parse.", ()),
        ("lead", "b", "waiting", "Test.", (first,)),
    ]
    for _ in range(2):
        a.release_task(first, id="once")
    b.send("Mine.", ack=first)
    b.send("Parsed.", done=first)
    assert [t.state for t in lead.tasks(done_too=True)] == ["done", "claimed"]
    with pytest.raises(ParleyError, match="`after` must be a whole number"):
        lead.send("More.", to="a", task=True, after="12")


def test_the_next_holder_gets_the_note_and_the_task(joined, routed):
    lead, worker = map(joined, ("lead", "worker"))
    task = lead.send("Parse.", to="worker", task=True)
    worker.receive(0)
    for _ in range(2):
        worker.handoff("Half done.", id="once")
    with Channel("c", "worker", sid="next", home=routed.store) as successor:
        [note] = successor.receive(max(successor.join(), task))
        assert "Half done." in note.text
        assert [(t.seq, t.holder) for t in successor.tasks()] == [(task, "worker")]


@posix_only("the stand-in for Claude Code has a Unix socket")
def test_a_members_state(joined, routed):
    lead, agent = joined("lead"), Claude(routed, "s1")
    agent.set_state("blocked")
    agent.join("worker")
    assert lead.wait_for_members("worker", state="blocked", timeout=60)
    assert not lead.wait_for_members("worker", state="idle", timeout=0)
    member, wakes = lead.members()[1], []
    assert (member.state, member.directory) == ("blocked", str(routed.home))
    lead.send("Hello.", to="worker", on_wake=wakes.append)
    assert [(each.state, each.detail) for each in wakes] == [("blocked", member.detail)]
    agent.set_state("killed")
    assert lead.wait_for_members("worker", state="gone", timeout=60)
    routed.run("handoff", "c", "--as", "worker", "-m", "Take over.")
    with pytest.raises(ParleyError, match="change_wake"):
        joined("worker", "s2")
    joined("worker", "s2", change_wake=True)
