"""The bridge for Pi and OpenCode, frame by frame."""

import shutil
import signal
import time

import pytest
import trio

from parley_client import __version__
from parley_client.bridges.reporting import reported
from parley_client.store.changes import Changes
from parley_client.store.home import Store
from parley_client.store.session_states import SessionState
from parley_client.transport.router import Router
from parley_client.wake.bridge import BridgeCourier
from tests.support import TIMEOUT, until
from tests.wake.agents import NEVER_AGAIN, Pi, Scene, await_settled, configure, member


@pytest.fixture(params=["bridge", "attached"])
def scene(request, world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    return Scene(world, request.param)


@pytest.mark.parametrize("harness", ["pi", "opencode"])
@pytest.mark.real_processes
def test_the_frames(world, harness):
    world.join("a")
    agent = Pi(world, "s1", started=False)
    agent.start(command=harness)
    world.run("join", "c", "--as", "b", "--sid", "s1", "--wake", harness)
    assert member(world, "b")["wakeable"]
    for noise in (b"", b"{", b"[]", b"\xff", b"x" * (2 << 20), {"id": "9", "success": True}):
        agent.bridge.write(noise)
    world.send("a", "b", "Look.")
    text = agent.text()
    assert agent.frames == [
        {"type": "ready", "sid": "s1", "version": __version__},
        {"type": "wake", "id": "1", "notification": text},
    ]
    await_settled(world, "b")
    agent.end()
    assert not member(world, "b")["wakeable"]


def test_a_refused_notice_is_not_outstanding(scene, world):
    agent = scene.agent()
    agent.join("b")
    agent.answer = {"success": False, "error": "compacting"}
    scene.a.send("b")
    assert "compacting" in await_settled(world, "b", "failed")["error"]
    agent.answer = {"success": True}
    assert await_settled(world, "b", seq=scene.a.send("b"))["attempt"] == 1


def test_a_lost_answer_leaves_nothing_stuck(scene, world):
    agent = scene.agent()
    b = agent.join("b")
    agent.answer = None
    scene.a.send("b")
    assert agent.notice() == (1, "b", 1)
    agent.answer = {"success": True}
    b.recv()
    scene.a.send("b")
    assert agent.notice() == (2, "b", 1)


def test_of_two_bridges_for_one_id_one_serves_and_then_the_other(scene, world):
    first, second = scene.agent(), Pi(world, "s1")
    b = first.join("b")
    scene.a.send("b")
    assert first.notice() == (1, "b", 1)
    await_settled(world, "b")
    b.recv()
    first.bridge.process.kill()
    first.bridge.process.wait()
    scene.a.send("b")
    assert second.notice() == (2, "b", 1)


def test_a_bridge_survives_the_deletion_of_its_store(world):
    agent = Pi(world, "s1")
    world.store.rename(world.home / "gone")
    shutil.rmtree(world.home / "gone")
    a = Scene(world, "bridge").a
    agent.join("b")
    until(lambda: member(world, "b")["wakeable"])
    a.append("b")
    assert agent.notice() == (1, "b", 1)


@pytest.mark.real_processes
def test_a_signal_ends_it_quietly(world):
    bridge = Pi(world, "s1").bridge
    bridge.process.send_signal(signal.SIGTERM)
    bridge.process.wait()
    assert (bridge.hang_up(), bridge.err) == (0, "")


def test_it_needs_a_valid_session_id(world):
    assert world.refusal("integrations", "pi")["code"] == "no_session"
    assert world.refusal("integrations", "pi", "--sid", "../s")["code"] == "invalid_name"


def report(agent, state, **fields):
    agent.bridge.write({"type": "state", "state": state, **fields})


def reaches(world, state, detail=""):
    def row():
        [found] = world.call("status", "c", "--json").json
        return found["state"] == state and detail in (found["detail"] or "") and found

    return until(row, state)


def saved(world):
    return sorted(path.stem for path in world.store.glob("*/*.state"))


def test_a_state_from_before_the_join_is_shown_until_the_session_has_gone(world):
    agent = Pi(world, "s1")
    report(agent, "blocked", since=86400, detail="question", directory=str(world.home))
    agent.join("b")
    row = reaches(world, "blocked", "question")
    assert row["since"].startswith("1970-01-02T00:00:00") and row["directory"] == str(world.home)
    agent.end()
    row = reaches(world, "gone")
    assert row["since"] > "2000" and row["directory"] == str(world.home)


def test_an_earlier_script_is_woken_and_inherits_no_state(world):
    agent = Pi(world, "s1")
    agent.join("b")
    report(agent, "busy")
    reaches(world, "busy")
    agent.bridge.process.kill()
    reaches(world, "gone")
    agent.start()
    assert world.call("status", "c", "--json").json[0]["state"] == "unknown"
    reaches(world, "unknown", "parley setup")
    Scene(world, "bridge").a.send("b")
    assert agent.notice() == (1, "b", 1)


def test_of_two_bridges_only_the_one_that_serves_reports(world):
    first, second = Pi(world, "s1"), Pi(world, "s1")
    first.join("b")
    report(second, "blocked")
    report(first, "busy")
    reaches(world, "busy")
    first.end()
    reaches(world, "blocked")


def test_only_the_states_of_live_sessions_and_of_holders_are_kept(world):
    holder, killed, live, ended = (Pi(world, sid) for sid in ("holder", "killed", "live", "ended"))
    holder.join("b", "--sid", "borrowed")
    holder.end()
    killed.bridge.process.kill()
    killed.bridge.process.wait()
    ended.end()
    assert saved(world) == [holder.sid, live.sid]


@pytest.mark.parametrize("junk", [None, True, -1, 10**400, 1e300, [], {}, "\0", "/\ud800"])
def test_a_field_that_is_not_valid_counts_as_absent(junk):
    before = time.time()
    state = reported({"state": "busy", "since": junk, "directory": junk, "billing": junk})
    assert state == SessionState("busy", state.since) and before <= state.since <= time.time()
    assert reported({"state": junk}).state == reported({"state": "gone"}).state == "unknown"


def test_a_detail_is_cut_and_can_be_printed():
    assert reported({"state": "idle", "detail": "\ud83d" + "x" * 999}).detail == "?" + "x" * 199


async def test_a_store_deleted_just_before_it_is_watched_is_made_again(world, monkeypatch):
    watch, watched = Changes.__enter__, trio.Event()

    def delete_first(changes):
        monkeypatch.setattr(Changes, "__enter__", lambda each: (watch(each), watched.set())[0])
        shutil.rmtree(world.store)
        return watch(changes)

    monkeypatch.setattr(Changes, "__enter__", delete_first)
    with trio.fail_after(TIMEOUT):
        async with trio.open_nursery() as nursery:
            store = Store(str(world.store))
            nursery.start_soon(BridgeCourier(store, "s1", None, Router(store).ask_daemon).run)
            await watched.wait()
            nursery.cancel_scope.cancel()
    assert (world.store / "locks/s1.bridge").exists()
