"""A far bridge whose link comes and goes, at moments that a real link cannot be made to keep."""

import pytest
import trio

from parley_client.store import sessions
from parley_client.store.home import Store
from parley_client.store.session_states import GONE, IDLE, SessionState
from parley_client.wake.far import bridge, records

NOTICE, QUIET, CUT, RESUMED, RESTARTED = {"text": "#1"}, {"text": None}, None, "resumed", "new run"


@pytest.mark.parametrize(
    ("between", "deliveries"),
    [
        ([CUT], 1),  # The daemon never heard of the first.
        ([CUT, QUIET], 1),
        ([QUIET, CUT], 2),
        ([RESUMED, CUT], 2),
        ([CUT, RESTARTED], 2),
    ],
)
async def test_the_same_words_are_dropped_only_if_in_doubt(monkeypatch, between, deliveries):
    def ask_daemon(method, params, timeout):
        if method == "far.report":
            return {"sessions": []}
        if not script:
            trio.from_thread.run_sync(scope.cancel)
            return None
        if (step := script.pop(0)) == RESUMED:
            trio.from_thread.run_sync(far.report, SessionState(GONE))
            trio.from_thread.run_sync(far.report, SessionState(IDLE))
            return script.pop(0)
        if step == RESTARTED:
            trio.from_thread.run_sync(far.report, SessionState(IDLE), "other")
            return script.pop(0)
        return step

    async def deliver(text):
        delivered.append(text)

    monkeypatch.setattr(bridge, "_RETRY_INTERVAL", 0)
    script, delivered = [NOTICE, *between, NOTICE], []
    far = bridge.FarBridge(ask_daemon, "k", deliver, "codex", "s")
    with trio.CancelScope() as scope:
        await far.run()
    assert delivered == ["#1"] * deliveries


def test_a_cleared_terminal_does_not_take_back_the_session_that_another_has_resumed(world):
    def command(session, key):
        records.far_register(store, sid=session, wake="claude", session=session, key=key)

    world.join("a")
    store = Store(str(world.store))
    command("old", "one")
    command("new", "one")
    command("old", "two")
    assert not records.resume(store, "far-one", "claude", "old")  # It attaches first after a cut.
    assert sessions.read(store, "old").key == "far-two"
    assert records.resume(store, "far-three", "claude", "old")
