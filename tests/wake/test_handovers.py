"""No notice falls between couriers, or between two runs of a session."""

import json
import math
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from parley_client.store import daemon_record, sessions
from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.wake import notices, policy, sender
from parley_client.wake.couriers import BRIDGE, DAEMON, Courier
from parley_client.wake.settings import Settings
from tests.bridges.test_mcp_tools import Client
from tests.daemon.wire import start_altered_daemon
from tests.support import REPOSITORY, TIMEOUT, posix_only, until
from tests.wake.agents import NEVER_AGAIN, Claude, Role, Scene, await_settled, configure

pytestmark = posix_only("Unix sockets")
if sys.platform != "win32":
    from tests.harnesses.test_codex import THREAD, Home

DIRECT = {"PARLEY_DAEMON": "never"}


@pytest.fixture
def a(world):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    return Scene(world, "sender").a


@pytest.fixture
def agent(world, a):
    agent = Claude(world, "s1")
    agent.join("b")
    return agent


@pytest.fixture
def codex(world, a):
    """A Codex home whose thread holds the role b."""
    with ExitStack() as stack:
        home = Home(world.runtime.resolve() / "c", stack)
        home.server = home.serve()
        env = {"CODEX_THREAD_ID": THREAD, "CODEX_HOME": home.path}
        world.run("join", "c", "--as", "b", env=env)
        yield home


def send(world, **env):
    result = world.run("send", "c", "--as", "a", "--to", "b", "-m", "Look.", "--json", env=env)
    return result.notes["wake"]["status"]


def test_a_daemon_that_starts_or_stops_is_left_nothing_and_is_called_that(world, agent):
    lock = daemon_record.daemon_lock(Store(str(world.store)))
    assert lock.acquire(0)
    assert send(world) == "notified"
    required = world.refusal("members", "list", "c", env={"PARLEY_DAEMON": "require"})
    for text in (world.run("daemon", "status").out, required["error"]):
        assert "starting or stopping" in text and "running" not in text
    lock.release()


def test_a_stopping_daemon_delivers_what_was_left_to_it(world, a, agent):
    deaf = "import trio\nfrom parley_client.store.changes import Changes\n"
    start_altered_daemon(world, deaf + "Changes.run = lambda _: trio.sleep_forever()")
    a.append("b")
    assert agent.notice() == (1, "b", 1)
    Role(world, "b", "s1").recv()
    await_settled(world, "b")
    # As from a sandbox: it goes direct, and can wake nobody.
    a.router._direct_until = math.inf
    a.append("b")
    assert world.stop_daemon() == 0
    assert agent.notice() == (2, "b", 1)
    await_settled(world, "b", seq=2)


@pytest.mark.parametrize("moved", [False, True], ids=["hung", "and its store moved"])
def test_a_sender_delivers_what_the_daemon_does_not(world, agent, moved):
    world.start_daemon().send_signal(signal.SIGSTOP)
    store = world.store.rename(world.home / "moved") if moved else world.store
    assert send(world, PARLEY_HOME=store, **DIRECT) == "notified"
    assert agent.notice() == (1, "b", 1)


@pytest.mark.parametrize("moved", [False, True], ids=["in place", "moved"])
@pytest.mark.real_processes
def test_a_bridge_is_left_its_notices_only_in_its_own_store(world, agent, moved):
    tools = Client(world, "claude-code", agent.env)
    store = Store(str(world.store))
    until(lambda: sessions.bridge_lock(store, sessions.read(store, "s1").key).read(1), "the bridge")
    with open_channel(store, "c", "write"):  # So that it does not stop with the channel's lock.
        tools.process.send_signal(signal.SIGSTOP)  # Or it would let go within a second.
        os.waitpid(tools.process.pid, os.WUNTRACED)
    home = world.store.rename(world.home / "moved") if moved else world.store
    assert send(world, PARLEY_HOME=home) == ("notified" if moved else "left_to_bridge")


def test_a_sender_delivers_what_it_left_to_a_bridge_that_then_ends(world, a, agent, monkeypatch):
    store, await_outcomes = Store(str(world.store)), sender._await_outcomes
    bridge = sessions.bridge_lock(store, sessions.read(store, "s1").key)
    assert bridge.acquire(0)

    def after_its_end(*arguments, **options):
        bridge.release()
        return await_outcomes(*arguments, **options)

    monkeypatch.setattr(sender, "_await_outcomes", after_its_end)
    a.send("b")
    assert a.told == {"b": "notified"}
    assert agent.notice() == (1, "b", 1)


def test_a_daemon_makes_way_when_its_store_is_moved_behind_a_symlink(world):
    start_altered_daemon(world, "from parleyd import lifecycle; lifecycle._CHECK_INTERVAL = 0.05")
    world.daemon.send_signal(signal.SIGSTOP)
    world.store.symlink_to(world.store.rename(world.home / "moved"))
    world.daemon.send_signal(signal.SIGCONT)
    assert world.daemon.wait(TIMEOUT) == 0


def test_a_daemon_whose_installation_was_deleted_still_wakes(world, a, codex):
    copy = world.home / "site-packages"
    for package in ("parley_client", "parleyd"):
        shutil.copytree(REPOSITORY / package, copy / package)
    world.env["PYTHONPATH"] = copy
    codex.open_thread()
    world.start_daemon()
    shutil.rmtree(copy)
    a.append("b")
    until(lambda: codex.server.heard, "the notice")


@pytest.mark.faults
def test_sends_that_race_a_stop_are_noticed(world, a, agent):
    configure(world, repeat_seconds=[NEVER_AGAIN], limit=10_000)
    b = Role(world, "b", "s1")
    with ThreadPoolExecutor(1) as pool:
        for _ in range(15):
            world.start_daemon()
            stopping = pool.submit(world.run, "daemon", "stop")
            while not stopping.done():
                seq = a.send("b")
                assert agent.notice() == (seq, "b", 1)
                b.recv(seq - 1)


@pytest.mark.parametrize("fate", ["stall", "ActiveTurnNotSteerable"])
def test_a_sender_is_still_there_for_the_retry(world, codex, fate):
    codex.open_thread()

    def is_retried():  # Again, if the machine is so busy that the sender's time runs out.
        (world.store / "state/c.notices").unlink(missing_ok=True)
        codex.server.fates = [fate]
        return send(world) == "notified" and not codex.server.fates

    until(is_retried, "a retry")


@pytest.mark.parametrize("death", ["process", "inbox"])
def test_a_session_that_died_with_a_notice_is_unreachable(scene_without_bridge, world, death):
    a, agent = scene_without_bridge.a, Claude(world, "s1")
    agent.join("b")
    a.send("b")
    await_settled(world, "b")
    agent.inbox.close()  # Its file stays.
    if death == "process":
        agent.process.kill()
        agent.process.wait()
    a.send("b")
    assert a.told == {"b": "unreachable"}


def test_a_send_does_not_wait_for_codex_when_a_notice_is_outstanding(world, codex):
    codex.open_thread_in_another_process()  # So it is off the shared server.
    codex.socket.unlink()
    program, calls = world.home / "bin/codex", world.home / "calls"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$1" >> {calls}\n')
    program.chmod(0o755)
    env = {"PATH": program.parent, "CODEX_HOME": codex.path}
    assert [send(world, **env) for _ in range(2)] == ["notified", "already_notified"]
    assert calls.read_text() == "queue\n"


def test_a_sender_that_cannot_see_a_session_causes_no_second_notice(world, a, agent, monkeypatch):
    world.start_daemon()
    a.send("b")
    first = await_settled(world, "b")
    # As from a sandbox that hides the inbox.
    a.router._direct_until = math.inf
    monkeypatch.setattr("parley_client.harnesses.claude.waking._is_inbox", lambda _: False)
    a.send("b")
    assert await_settled(world, "b") == first


def test_a_resumed_codex_is_noticed_with_no_send(world, a, codex):
    codex.open_thread()
    world.start_daemon()
    a.send("b")
    await_settled(world, "b")
    codex.lock.unlink()
    codex.open_thread()
    until(lambda: len(codex.server.heard) == 2, "the second notice")


@pytest.mark.parametrize("had_the_notice", [True, False])
def test_a_resumed_claude_is_noticed_with_no_command(world, a, agent, had_the_notice):
    world.start_daemon()
    if not had_the_notice:
        agent.end()
    a.send("b")
    await_settled(world, "b", "delivered" if had_the_notice else "failed")
    agent.end()
    resumed = Claude(world, "s1")
    record = {"sessionId": "s1", "pid": resumed.process.pid}
    record["messagingSocketPath"] = str(resumed.address)
    (world.home / ".claude/sessions").mkdir(parents=True)
    (world.home / ".claude/sessions/1.json").write_text(json.dumps(record))
    assert resumed.notice() == (1, "b", 1)
    await_settled(world, "b")
    resumed.run("whoami")  # It now records the process, which is no further run.
    a.send("b")
    assert a.told == {"b": "already_notified"}


@pytest.mark.skipif(sys.platform != "linux", reason="only there is it cheap to see")
def test_a_resumed_claude_is_noticed_while_the_killed_one_is_not_reaped(world, a, agent):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    world.start_daemon()
    a.send("b")
    await_settled(world, "b")
    agent.inbox.close()
    os.kill(agent.process.pid, signal.SIGKILL)
    os.waitid(os.P_PID, agent.process.pid, os.WEXITED | os.WNOWAIT)
    resumed = Claude(world, "s1")
    resumed.set_state("idle")
    assert resumed.notice() == (1, "b", 1)


def test_mail_for_an_ended_session_costs_no_regular_look(world, a, agent):
    agent.end()
    a.send("b")

    def look():
        return notices.take_due(store, channel="c", courier=Courier(DAEMON))

    store = Store(str(world.store))
    notices.settle(store, channel="c", outcomes=[notices.Outcome(*look().notices, "gone")])
    assert look().wait > 600


def test_a_bridge_locks_only_the_channels_of_its_own_roles(world, a, agent, monkeypatch):
    a.append("b")
    store, locked, acquire = Store(str(world.store)), [], Lock.acquire
    own = json.loads((world.store / "sessions/s1.json").read_text())["key"]

    def spy(lock, *arguments, **options):
        locked.append(lock.name)
        return acquire(lock, *arguments, **options)

    monkeypatch.setattr(Lock, "acquire", spy)
    notices.take_due(store, channel="c", courier=Courier(BRIDGE, ["another"]))
    assert locked == []
    assert notices.take_due(store, channel="c", courier=Courier(BRIDGE, [own])).notices
    assert "c.lock" in locked


def test_a_notice_follows_a_wait_although_the_clock_was_set_back(scene, world):
    agent = scene.agent()
    b = agent.join("b")
    an_hour_on = "import time\nnow = time.time\ntime.time = lambda: now() + 3600\n"
    main = "from parley_client.__main__ import main\nmain()"
    configure(world, grace_seconds=NEVER_AGAIN)
    wait = ("recv", "c", "--as", "b", "--last-seen", 0, "--wait")
    waiter = world.spawn(sys.executable, "-c", an_hour_on + main, *wait, env=agent.env | DIRECT)
    until(sessions.waiter_lock(b.router.store, "c", "b").is_shared)
    scene.a.append("b")
    waiter.finish()
    configure(world, grace_seconds=0.1)
    scene.a.send("nobody")
    assert agent.notice() == (1, "b", 1)


@pytest.mark.parametrize("ahead", [5000.0, math.inf, math.nan])
@pytest.mark.parametrize("field", ["shown_at", "unshown_at"])
def test_a_grace_period_that_lies_ahead_runs_from_when_that_was_found(field, ahead):
    mail = policy.Mail(0, 1, 990.0, None, 0.0, has_waiter=True)._replace(**{field: ahead})
    last = policy.LastNotice(ahead_at=3000.0)  # The clock has been set back before.
    holds = []
    for now in (1000.0, 1044.0, 1046.0):
        last = policy.anchored(last, mail, now)
        holds.append(policy.decide(mail, last, DAEMON, "s", Settings(), now).hold)
    assert holds == ["grace", "grace", None]
