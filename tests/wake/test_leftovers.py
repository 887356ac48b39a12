"""Sessions come and go, and their files do not pile up."""

import os
import time

from parley_client.operations import membership, receiving
from parley_client.store import sessions
from parley_client.store.sessions import Endpoint
from parley_client.wake.endpoints import session_register
from tests.store.local import Local
from tests.support import posix_only


def register(c, sid, pid):
    session_register(c.store, sid=sid, wake="claude", session=sid, key="p-1", pid=pid, follow=True)


def test_a_cleared_session_leaves_one_cursor_and_one_record(world):
    c = Local(world, "a")
    register(c, "s0", 1)
    c.do(membership.join, role="b", sid="s0", wake="claude")
    c.send("Hello.")
    c.do(receiving.recv, role="b", sid="s0", last_seen=0)
    for sid in ("s1", "s2"):
        register(c, sid, 1)
    assert {p.name: p.read_text() for p in world.channels.glob("*.cursor")} == {"c.s2.cursor": "1"}
    assert list(sessions.everyone(c.store)) == ["s2"]


def test_an_id_that_still_holds_a_role_keeps_its_cursor(world):
    c = Local(world, "a")
    register(c, "s0", 1)
    c.do(membership.join, role="b", sid="s0", wake="claude")
    c.join("unwoken", "s0")
    (world.channels / "c.s0.cursor").write_text("1")
    register(c, "s1", 1)
    assert c.members()["b"]["sid"] == "s1"
    assert (world.channels / "c.s0.cursor").exists()


def test_only_the_records_of_ended_sessions_without_a_role_are_forgotten(world, monkeypatch):
    c, now = Local(world, "member"), time.time()
    for sid in ("ended", "member", "bridged", "running", "joining"):
        at = now + 3600 if sid == "joining" else now
        pid = os.getpid() if sid == "running" else 0
        sessions.write(c.store, sid, Endpoint("codex", sid, sid, pid=pid, at=at))
    bridge = sessions.bridge_lock(c.store, "bridged")
    assert bridge.acquire(0)
    monkeypatch.setattr(time, "time", lambda: now + 3600)
    register(c, "new", 1)
    bridge.release()
    assert set(sessions.everyone(c.store)) == {"member", "bridged", "running", "joining", "new"}


@posix_only("symlinks for every user")
def test_nobody_is_forgotten_while_a_roster_cannot_be_read(world):
    c = Local(world, "a")
    sessions.write(c.store, "old", Endpoint("codex", "old", "old"))
    (world.channels / "d.roster.jsonl").symlink_to(c.roster)
    register(c, "new", 1)
    assert set(sessions.everyone(c.store)) == {"old", "new"}
