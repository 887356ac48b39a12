"""What each role's session is said to be doing, with and without the daemon."""

import errno
import json
import os
import sys
import time
from itertools import chain, repeat
from unittest.mock import Mock

import pytest
import trio
import trio.testing

from parley_client.harnesses.claude import following as claude_following
from parley_client.harnesses.claude import home as claude_home
from parley_client.harnesses.claude import state as claude_state
from parley_client.store import folder, session_states, sessions
from parley_client.store.changes import Changes
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.store.roster import Roster
from parley_client.store.session_states import SessionState
from parley_client.wake import following
from parley_client.wake.branches import branch_at
from parley_client.wake.following import Following
from parley_client.wake.states import from_bridge
from parley_client.wake.states import session_states as states_of
from tests.daemon.wire import await_waiters, start_altered_daemon
from tests.support import KILL, TIMEOUT, posix_only, until
from tests.wake.agents import Claude, Pi, await_bridges, member, suspend

pytestmark = posix_only("inbox sockets")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="The record differs elsewhere")

SANDBOX = {"SANDBOX_RUNTIME": "1", "PARLEY_DAEMON": "never"}


def shown(world, env=None):
    return world.call("status", "c", "--json", env=env).json[0]


def reaches(world, state):
    return until(lambda: (role := shown(world))["state"] == state and role, state)


def working(world, state="busy"):
    claude = Claude(world, "s1")
    claude.join("b")
    claude.set_state(state)
    return claude


def edit(record, **fields):
    record.write_text(json.dumps(json.loads(record.read_text()) | fields))


def saved(world, session="s1"):
    found = session_states.read(Store(str(world.store)), session)
    return found and found.state


def test_each_state_is_named(routed):
    claude = working(routed)
    for written, state, detail in [
        ("busy", "busy", None),
        ("blocked", "blocked", "permission prompt"),
        ("limited", "limited", "You have hit your usage limit"),
        ("asking", "blocked", "question"),
        ("billing", "limited", "Credit balance is too low"),
        ("idle", "idle", None),
    ]:
        claude.set_state(written)
        role = reaches(routed, state)
        assert (role["detail"], role["directory"]) == (detail, str(routed.home))
        assert role["since"].endswith("+00:00")
    claude.set_state("killed")
    assert reaches(routed, "gone")["directory"] == str(routed.home)


def test_a_session_that_quits_is_gone_until_it_is_resumed(routed):
    working(routed).end()
    reaches(routed, "gone")
    Claude(routed, "s1").set_state("idle")  # It has run no command yet.
    reaches(routed, "idle")


def test_clear_keeps_the_state_and_forgets_the_limit(world):
    claude = working(world, "limited")
    edit(claude.record, sessionId="s2")
    assert shown(world)["state"] == "idle"


def test_a_turn_that_was_interrupted_did_not_end_on_the_limit(world):
    working(world, "limited")
    [transcript] = world.home.glob(".claude/projects/*/s1.jsonl")
    with transcript.open("a") as file:
        file.write(json.dumps({"type": "attachment", "text": "x" * 100_000}) + "\n")
    assert shown(world)["state"] == "limited"
    with transcript.open("a") as file:
        escape = {"type": "user", "message": {"content": "[Request interrupted by user]"}}
        file.write(json.dumps(escape) + "\n")
    assert shown(world)["state"] == "idle"


def test_the_menu_that_a_limit_opens_is_a_limit(world):
    edit(working(world, "limited").record, status="waiting", waitingFor="dialog open")
    assert shown(world)["state"] == "limited"


def test_a_command_in_the_background_leaves_a_session_idle_or_limited(world):
    claude = working(world)
    for state in ("limited", "idle"):
        claude.set_state(state)
        edit(claude.record, status="shell")
        assert shown(world)["state"] == state
    assert "background" in shown(world)["detail"]


def test_a_live_process_whose_files_were_cleaned_away_is_not_gone(world):
    claude = working(world)
    claude.record.unlink()
    claude.address.unlink()
    assert shown(world)["state"] == "unknown"


@pytest.mark.slow
def test_the_daemon_sees_the_end_of_a_process_that_outlived_its_record(world):
    (world.home / ".claude/sessions").mkdir(parents=True)  # So that it is watched from the start.
    start_altered_daemon(
        world, "from parley_client.harnesses.claude import following as f; f._READ_INTERVAL = 3600"
    )
    claude = working(world)
    until(lambda: saved(world) == "busy")
    claude.record.unlink()
    until(lambda: saved(world) == "unknown")
    claude.end()
    until(lambda: saved(world) == "gone")


@linux_only
def test_a_reader_that_can_open_no_file_calls_nobody_gone(world, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    working(world)
    endpoint = sessions.read(Store(str(world.store)), "s1")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.home / ".claude"))
    for module in (claude_home, claude_state):
        monkeypatch.setattr(module, "open", refuse, raising=False)
    assert claude_state.read([endpoint])[0].state == "unknown"


@pytest.mark.parametrize("fault", [None, OSError(errno.ENOMEM, "")], ids=["no locking", "error"])
def test_a_bridge_whose_lock_cannot_be_tested_is_not_gone(world, monkeypatch, fault):
    store = Store(str(world.store))
    lock = sessions.bridge_lock(store, "s1")
    assert lock.acquire(0)
    sessions.sign_bridge_lock(store, lock)
    monkeypatch.setattr(folder.system, "try_lock", Mock(return_value=None, side_effect=fault))
    assert from_bridge(store, sessions.endpoint_of(store, "s1", "pi")).state == "unknown"
    lock.release()


@linux_only
def test_another_process_with_the_same_pid_is_not_the_session(world):
    claude = working(world)
    edit(claude.record, procStart="1")
    assert shown(world)["state"] == "gone"
    claude.set_state("busy")
    edit(claude.record, sessionId="stranger", startedAt=(time.time() + 60) * 1000)
    assert shown(world)["state"] != "busy"


@pytest.mark.parametrize("text", ["", "[]", '{"sessionId": "s1", "status": "dreaming"}'])
def test_a_record_that_is_not_understood_is_unknown(world, text):
    claude = working(world)
    claude.record.write_text(text)
    role = shown(world)
    assert (role["state"], role["since"]) == ("unknown", None)


def test_a_role_that_is_never_woken_is_unknown(world):
    claude = Claude(world, "s1")
    claude.set_state("busy")
    claude.join("b", "--wake", "never")
    assert shown(world)["state"] == "unknown"


@linux_only
def test_what_a_sandbox_hides_is_not_gone(world):
    claude = working(world)
    claude.set_state("killed")
    claude.address.unlink()
    claude.address.parent.rmdir()
    edit(claude.record, pidDomain="linux:0:pid:[1]")
    assert shown(world)["state"] == "unknown"
    claude.record.unlink()
    assert shown(world, SANDBOX)["state"] == "unknown"
    assert shown(world)["state"] == "gone"


def test_a_saved_state_counts_only_while_its_daemon_is_at_work(world):
    blind = SANDBOX | {"CLAUDE_CONFIG_DIR": world.home / "hidden"}
    world.start_daemon()
    claude = working(world)
    until(lambda: shown(world, blind)["state"] == "busy")

    suspend(world, world.daemon)
    os.utime(world.store / "locks/states.following", (1, 1))  # As it is once it has hung a while.
    assert shown(world, blind)["state"] == "unknown"

    world.stop_daemon(KILL)
    claude.set_state("idle")
    assert (saved(world), shown(world)["state"]) == ("busy", "idle")
    successor = session_states.daemon_lock(Store(str(world.store)))
    assert successor.acquire(0)
    session_states.sign(successor)
    assert shown(world)["state"] == "idle"
    successor.release()


def test_what_is_saved_is_bounded(world):
    store = Store(str(world.store))
    session_states.write(store, "s1", SessionState("busy"))
    planted = {"since": 1e300, "detail": "\ud83d" + "a\nb" * 1000, "directory": "/" * 10_000}
    edit(world.store / "activity/s1.state", **planted)
    state = session_states.read(store, "s1")
    assert (state.since, state.directory) == (0, "")
    assert len(state.detail) <= 200 and state.detail.isprintable()


@pytest.mark.parametrize("harness", [Claude, Pi])
def test_the_daemon_announces_each_change(world, harness):
    world.start_daemon()
    world.env["PARLEY_DAEMON"] = "require"  # So that a wait never looks for itself.
    agent = harness(world, "s1")
    agent.join("b")
    agent.join("b", channel="d")
    await_bridges(world, int(harness is Pi))
    for channel, written, state in [("c", "blocked", "blocked"), ("d", "killed", "gone")]:
        wait = world.start("members", "wait", channel, "b", "--state", state, "--json")
        await_waiters(world, 1)
        agent.set_state(written)
        assert wait.finish().json[0]["state"] == state
    assert until(lambda: member(world, "b")["since"], "the time of its death")


@pytest.mark.slow
def test_of_the_quiet_channels_a_daemon_follows_those_with_a_live_session(world):
    world.start_daemon()
    claude = working(world)
    until(lambda: session_states.followed(Store(str(world.store))) == ["c"])
    world.stop_daemon()
    dead = Claude(world, "s2")
    dead.join("b", channel="dead")
    dead.end()
    for path in world.channels.iterdir():
        os.utime(path, (1, 1))
    claude.set_state("idle")
    world.start_daemon()
    until(lambda: saved(world) == "idle")
    assert saved(world, "s2") is None
    claude.run("leave", "c", "--as", "b")
    until(lambda: saved(world) is None, "the state to be cleared away")


def test_old_states_are_forgotten_unless_they_are_wanted(world):
    store = Store(str(world.store))
    for session in ("old", "wanted", "new"):
        session_states.write(store, session, SessionState("gone"))
    for session in ("old", "wanted"):
        os.utime(world.store / f"activity/{session}.state", (1, 1))
    session_states.forget_old(store, {"wanted"})
    assert sorted(session_states.everyone(store)) == ["new", "wanted"]


@pytest.mark.slow
async def test_a_broken_follower_leaves_its_sessions_to_be_asked(world, monkeypatch):
    broken = trio.Event()

    async def follow(endpoints, tell):
        tell(endpoints[0], SessionState("idle"))
        await broken.wait()
        raise ValueError("It has changed shape.")

    async def reach(state):
        while states_of(store, claims)[0].state != state:
            await trio.sleep(0.01)

    await trio.to_thread.run_sync(working, world)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.home / ".claude"))
    monkeypatch.setattr(claude_following, "follow", follow)
    store = Store(str(world.store))
    claims = list(Roster(store, "c").members.values())
    with Changes(store) as changes, trio.fail_after(TIMEOUT):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(Following(store, changes).run)
            await reach("idle")
            broken.set()
            await reach("busy")
            assert session_states.daemon_writer(store)
            nursery.cancel_scope.cancel()


async def test_following_that_starts_afresh_saves_no_state_from_before(world, monkeypatch):
    starts = []

    async def follow(endpoints, tell):
        starts.append(endpoints)
        if len(starts) == 1:
            tell(endpoints[0], SessionState("gone"))
        await trio.sleep_forever()

    async def reach(condition):
        while not condition():
            await trio.sleep(0.01)

    await trio.to_thread.run_sync(working, world)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.home / ".claude"))
    monkeypatch.setattr(claude_following, "follow", follow)
    for name in ("_WAIT_AFTER_ERROR", "_START_DELAY"):
        monkeypatch.setattr(following, name, 0.01)
    monkeypatch.setattr(session_states, "STAMP_INTERVAL", 0.01)
    store = Store(str(world.store))
    with Changes(store) as changes, trio.fail_after(TIMEOUT):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(Following(store, changes).run)
            await reach(lambda: saved(world) == "gone")
            before = session_states.saved(store, "s1")
            with monkeypatch.context() as broken:
                broken.setattr(Lock, "stamp", Mock(side_effect=chain([OSError], repeat(None))))
                await reach(lambda: len(starts) == 2)
            await trio.testing.wait_all_tasks_blocked()
            await trio.testing.wait_all_threads_completed()
            assert session_states.saved(store, "s1") == before, "it has the old writer's name"
            nursery.cancel_scope.cancel()


def test_a_send_reports_the_state(routed):
    working(routed, "blocked")
    reaches(routed, "blocked")
    routed.join("a")
    note = routed.call("send", "c", "--as", "a", "--to", "b", "-m", "Hi.", "--json").notes["wake"]
    assert (note["state"], note["detail"]) == ("blocked", "permission prompt")


def test_the_branch_is_read_as_git_has_it(world):
    def git(*arguments):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        world.spawn("git", *who, "-C", main, *arguments).finish()

    main, linked = world.home / "main", world.home / "linked"
    (main / "deep").mkdir(parents=True)
    git("init", "-b", "trunk")
    git("commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", "-b", "fix/parser", linked)
    assert [branch_at(str(each)) for each in (main / "deep", linked)] == ["trunk", "fix/parser"]
    claude = Claude(world, "s1")
    claude.directory = linked
    claude.set_state("idle")
    claude.join("b")
    assert shown(world)["branch"] == "fix/parser"
    git("checkout", "--detach")
    assert [branch_at(each) for each in (str(main), "", "relative", "/\0")] == [None] * 4
    (main / ".git/HEAD").unlink()
    os.mkfifo(main / ".git/HEAD")
    assert branch_at(str(main)) is None
