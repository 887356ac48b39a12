"""PARLEY_SOCKET: a second world reaches the first one's daemon, and has no store of its own."""

import json
import signal
import sys

import pytest

from parley_client import Channel, ParleyError
from parley_client.transport import remote
from tests.daemon.wire import await_waiters, start_altered_daemon
from tests.store.local import numbered
from tests.support import TIMEOUT

WAIT = ("recv", "c", "--as", "b", "--last-seen", 0, "--wait", "--json")


def start(world, far, prelude=""):
    start_altered_daemon(world, prelude)
    far.env["PARLEY_SOCKET"] = world.socket


def after_first(function, action):
    """A prelude: `action` runs once the operation has a result, before that is sent."""
    return f"""
import parleyd.methods as methods
perform = methods.perform
def altered(operation, *arguments):
    result = perform(operation, *arguments)
    if operation.__name__ == {function!r} and result:
        methods.perform = perform
        {action}
    return result
methods.perform = altered
"""


@pytest.mark.slow
@pytest.mark.real_processes
def test_every_messaging_command_uses_the_socket_alone(world, far):
    start(world, far)
    far.env["PARLEY_DAEMON"] = "never"
    far.join("a", "b", "d")
    assert [far.send("a", "b", text) for text in ("one", "two")] == [1, 2]
    assert far.run("drop", "c", "--as", "a", "-y", "--json").json[0]["seq"] == 2
    assert numbered(far.recv("b")) == numbered(far.log()) == numbered(world.log()) == [(1, "one")]
    assert "one" in far.run("messages", "show", "c", 1).out
    assert far.run("whoami", "--as", "b", "--json").json[0]["channel"] == "c"
    assert "sid=d" in far.run("members", "wait", "c", "d").out
    far.run("recv", "c", "--as", "a", "--last-seen", 0, "--wait", "--timeout", 0.01, code=2)
    far.run("members", "remove", "c", "d", "--as", "a")
    far.run("leave", "c", "--as", "b")
    assert [each["role"] for each in far.run("members", "list", "c", "--json").json] == ["a"]
    assert far.refusal(*WAIT)["code"] == "not_joined"
    far.run("admin", "prune", "--days", 0, "-y")
    assert world.log() == []


@pytest.mark.slow
@pytest.mark.real_processes
def test_replies_bounded_reads_and_history_use_the_socket_alone(world, far):
    start(world, far)
    far.join("a", "b", "d")
    ask = ("send", "c", "--as", "a", "--to", "b", "-m", "Größe?", "--last-seen", 0, "--json")
    asker = far.start(*ask, "--wait", "--from", "b")
    await_waiters(world, 1)
    far.send("d", "a", "unrelated")
    far.run("send", "c", "--as", "b", "--reply-to", 1, "-m", "large")
    answers = asker.finish().json[1:]
    assert [(each["seq"], each.get("replyTo")) for each in answers] == [(2, None), (3, 1)]
    assert far.run("inbox", "--as", "a", "--json").json[0]["unread"] == 2
    cut = far.run("recv", "c", "--as", "a", "--last-seen", 0, "--max-chars", 2, "--json")
    assert (cut.json[0]["text"], cut.notes["checkpoint"]["remaining"]) == ("un", 1)
    assert numbered(far.recv("a", 0, "--limit", 1)) == [(2, "unrelated")]
    assert far.run("channels", "list", "--json").json[0]["unread"] == {"a": 1, "b": 0, "d": 0}
    assert numbered(far.run("messages", "search", "GRÖSSE", "--json").json) == [(1, "Größe?")]
    assert "re #1" in far.run("messages", "export", "c").out

    filters = ("--from", "b", "--to", "a", "--since", "1h", "--json")
    follower = far.start("messages", "log", "c", "--follow", *filters)
    assert json.loads(follower.process.stdout.readline())["seq"] == 3
    far.send("b", "a", "more")
    assert json.loads(follower.process.stdout.readline())["seq"] == 4
    far.run("admin", "prune", "--days", 0, "-y")
    assert "no_such_message" in follower.finish(1).notes


def test_a_dead_socket_is_an_error_even_beside_a_usable_store(c, world):
    env = {"PARLEY_SOCKET": world.runtime / "gone.sock"}
    for command in (("send", "c", "--as", "a", "--to", "b", "-m", "x"), WAIT):
        error = world.refusal(*command, env=env)
        assert error["code"] == "daemon_unavailable" and "gone.sock" in error["error"]
    assert c.log() == []


@pytest.mark.parametrize("line", ["daemon start", "doctor", "lane status"])
def test_commands_about_the_local_store_are_refused(far, line):
    error = far.refusal(*line.split(), env={"PARLEY_SOCKET": far.runtime / "s"})
    assert error["code"] == "local_only"


def test_a_reply_that_is_lost_on_its_way_is_shown_with_the_mail_before_it(c, world, far):
    world.send("a", "b", "earlier")
    start(world, far, after_first("recv_wait", "os.kill(os.getpid(), 9)"))
    asker = far.start("send", "c", "--as", "b", "--to", "a", "-m", "?", "--wait", "--json")
    await_waiters(world, 1)
    world.send("a", "b", "reply")
    assert world.daemon.wait(TIMEOUT) == -signal.SIGKILL
    world.start_daemon()
    assert numbered(asker.finish().json[1:]) == [(1, "earlier"), (3, "reply")]


def test_a_drop_that_is_cut_off_names_its_seq(c, world, far):
    assert [world.send("a", "b", text) for text in ("keep", "oops")] == [1, 2]
    start(world, far, after_first("drop", "os.kill(os.getpid(), 9)"))
    assert far.refusal("drop", "c", "--as", "a", "-y")["error"].endswith("--seq 2")


def test_a_leave_whose_answer_is_lost_is_repeated_on_a_new_link(c, world, far):
    hang_up = """
import parleyd.rpc as rpc, trio
answer = rpc.Line.answer
async def altered(line, *arguments):
    text = await answer(line, *arguments)
    if '"role"' in text:
        rpc.Line.answer = answer
        raise trio.BrokenResourceError
    return text
rpc.Line.answer = altered
"""
    start(world, far, hang_up)
    far.run("leave", "c", "--as", "b")
    assert list(c.members()) == ["a"]


def test_a_wait_that_the_daemon_cannot_answer_is_not_retried_for_ever(c, world, far):
    start(world, far, "import parleyd.methods as m; m.perform = lambda *_: 1 / 0")
    assert "Internal error; see the daemon's log" in far.refusal(*WAIT)["error"]


def test_a_wait_gives_up_a_silent_link_and_makes_another(c, world, far):
    start(world, far)
    program = """
from parley_client.transport import remote
remote._SLICE, exchange = 0.05, remote._exchange
remote._exchange = lambda link, method, params, timeout: exchange(
    link, method, params, timeout / 20 if method == "recv.wait" else timeout
)
from parley_client.__main__ import main
raise SystemExit(main())
"""
    waiter = far.spawn(sys.executable, "-c", program, *WAIT, "--log-level", "debug", bufsize=0)
    await_waiters(world, 1)
    world.daemon.send_signal(signal.SIGSTOP)
    assert any("reconnecting" in json.loads(line)["note"] for line in waiter.process.stderr)
    world.daemon.send_signal(signal.SIGCONT)
    world.send("a", "b", "x")
    assert numbered(waiter.finish().json) == [(1, "x")]


def test_the_library(c, world, far, monkeypatch):
    start(world, far)
    for name in ("HOME", "PARLEY_HOME", "PARLEY_SOCKET"):
        monkeypatch.setenv(name, far.env[name])
    monkeypatch.setattr(remote, "_SLICE", 0.01)
    with pytest.raises(ParleyError, match="`home` needs a local store"):
        Channel("c", "d", home=far.store)
    with Channel("c", "d") as channel:
        assert channel.wait(channel.join(), timeout=0.05) == []
        world.stop_daemon()
        with pytest.raises(ParleyError, match="No daemon answers"):
            channel.wait(0, timeout=0.01)
        world.start_daemon()
        assert channel.send("x", to="b") == 1
        world.send("b", "d", "y")
        assert [each.text for each in channel.wait(0)] == ["y"]
