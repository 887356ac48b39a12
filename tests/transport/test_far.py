"""Sessions behind PARLEY_SOCKET are woken, and show their state, through a bridge on their side."""

import json
import shutil
import signal

import pytest

from tests.daemon.wire import Wire, await_waiters, request
from tests.support import World, posix_only
from tests.wake.agents import Claude, Mcp, Pi, await_bridges, await_settled, await_state, member

pytestmark = posix_only("socket to forward")


@pytest.fixture(autouse=True)
def linked(world, far):
    world.start_daemon()
    world.join("a")
    far.env["PARLEY_SOCKET"] = world.socket


def told(world, to):
    return world.run("send", "c", "--as", "a", "--to", to, "-m", "x", "--json").notes["wake"]


@pytest.mark.slow
def test_a_far_bridge_outlasts_the_daemon_and_says_when_its_session_ends(world, far, tmp_path):
    agent = Pi(far, "s")
    assert "a notice will wake you" in agent.run("join", "c", "--as", "b").err
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/fix\n")
    waiter = world.start("members", "wait", "c", "b", "--state", "busy", "--json")
    await_waiters(world, 1)
    agent.bridge.write({"type": "state", "state": "busy", "directory": str(tmp_path)})
    [seen] = waiter.finish().json
    assert (seen["branch"], seen["directory"].partition(":")[2]) == ("fix", str(tmp_path))
    world.send("a", "b", "x")
    assert agent.notice() == (1, "b", 1)
    await_settled(world, "b")

    world.stop_daemon(signal.SIGKILL)
    assert member(world, "b")["state"] == "unknown"
    assert "link to its machine is down" in told(world, "b")["reason"]
    world.start_daemon()
    await_state(world, "b", "busy")
    agent.run("recv", "c", "--last-seen", 0)

    agent.end()
    assert member(world, "b")["state"] == "gone"
    assert "has ended" in told(world, "b")["reason"]
    agent.start()
    assert agent.notice() == (3, "b", 1)  # And none came in between.
    agent.run("recv", "c", "--last-seen", 2)

    # A far wait holds notices back, as a local one does.
    waiter = far.start("recv", "c", "--last-seen", 3, "--wait", env=agent.env)
    await_waiters(world, 1)
    assert told(world, "b")["status"] == "waiting"
    waiter.finish()


@pytest.mark.slow
def test_a_far_process_keeps_its_roles_when_cleared_or_resumed(world, far):
    def start(sid):
        agent = Claude(far, sid)
        agent.set_state("idle")
        bridge = Mcp(far, agent.env)
        await_bridges(world, 1)
        return agent, bridge

    agent, bridge = start("one")
    agent.join("b")
    await_state(world, "b", "idle")
    agent.clear("two")
    agent.run("inbox")
    agent.set_state("blocked")
    assert await_state(world, "b", "blocked")["sid"] == "two"
    bridge.hang_up()
    agent.end()
    assert member(world, "b")["state"] == "gone"
    world.send("a", "b", "x")
    agent, bridge = start("two")
    assert agent.notice() == (1, "b", 1)
    bridge.hang_up()
    agent.end()
    shutil.rmtree(far.home / ".claude")


def test_a_far_session_is_never_taken_for_a_local_one(world, far):
    local = Claude(world, "here")
    local.set_state("idle")
    local.join("b")
    # The same pid and inbox: on one machine, that is a session whose id has changed.
    twin = local.env | {"CLAUDE_CODE_SESSION_ID": "there"}
    joined = far.run("join", "c", "--as", "d", env=twin)
    assert "parley setup claude" in joined.err and "--wait" in joined.err
    stored = json.loads((world.store / "sessions/there.json").read_text())
    assert (stored["pid"], stored["address"]) == (0, "")
    assert str(local.process.pid) not in stored["key"].split("-")
    assert (member(world, "b")["sid"], member(world, "d")["state"]) == ("here", "unknown")
    assert told(world, "d")["status"] == "unreachable"
    far.run("send", "c", "--to", "b", "-m", "x", env=twin)
    assert local.notice() == (2, "b", 1)
    # Nor does a far command under a local session's id move that session.
    far.run("inbox", env=local.env)
    assert await_state(world, "b", "idle")["wakeable"]
    local.inbox.close()


def test_a_role_stored_as_never_stays_so_until_told_to_change(world, far):
    agent = Pi(far, "s", started=False)

    def wake(*more, env=agent.env):
        return far.run("join", "c", "--json", "--as", *more, env=env).json[0]["wake"]

    assert wake("plain", env={}) == wake("b", "--wake", "never") == wake("b") == "never"
    assert wake("b", "--force", env=agent.env | {"PI_SESSION_ID": "t"}) == "never"
    far.run("leave", "c", "--as", "b", "--sid", "t")
    assert wake("b") == "never"
    agent.run("leave", "c")
    assert wake("b", "--change-wake") == "pi"


def test_only_one_bridge_serves_a_session_and_a_stale_link_takes_nothing(world, far):
    def report(bridge, link, **fields):
        state = {"state": "idle", "age": 60, "detail": "", "machine": "/", "directory": "/\ud800"}
        state |= {"branch": "", "billing": False, "runs_command": False} | fields
        about = {"key": "k", "run": "r", "wake": "pi", "session": "s", "report": state}
        about["attach"] = True
        return wire.ask(request("far.report", bridge=bridge, link=link, **about))["result"]

    with Wire(world) as wire:
        wire.ask(request("far.register", sid="s", wake="pi", session="s", key="k", joining=True))
        wire.ask(request("join", channel="c", role="b", sid="s", wake="pi"))
        assert report("first", 2)
        assert report("second", 9, state="gone") is report("first", 1, state="busy") is None
        stale = request("far.next", key="k", bridge="first", link=1, timeout=60)
        assert wire.ask(stale)["result"] is None
    found = member(world, "b")
    assert (found["state"], found["directory"]) == ("idle", "remote:/?")


def test_setup_works_on_the_far_side(world, tmp_path):
    other = World(tmp_path / "other")
    done = other.run("setup", "pi", "-y", "--json", env={"PARLEY_SOCKET": world.socket})
    assert "no_daemon" not in done.notes and list(other.home.glob(".pi/**/parley*"))
    other.close()
