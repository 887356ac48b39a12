"""A long-lived command ends once its terminal or its pipe has closed, whatever became of SIGHUP."""

import os
import select
import shlex
import socket
import subprocess

import pytest

from parley_client.cli import hangup
from tests.support import TIMEOUT, posix_only, until
from tests.terminals import PARENTS, terminal

pytestmark = posix_only("pseudo-terminals")

RECV = "recv c --as b --last-seen 1 --wait"
# Each command, and what shows that it has begun to wait.
WAITS = {
    RECV: "recv.wait",
    "send c --as a --to b -m two --wait": "recv.wait",
    "members wait c nobody": "members.wait",
    "messages log c --follow": "messages.wait",
    "daemon logs --follow": "parleyd",
}
RDHUP = getattr(select, "POLLRDHUP", 0)
BRIDGES = ["integrations pi --sid s", "integrations claude --sid s", "integrations mcp"]
PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'


def long_unless(usual, *cases):
    """One case is in the plain suite. Each takes a process, and half a second to notice."""
    return [pytest.param(each, marks=[] if each == usual else pytest.mark.faults) for each in cases]


@pytest.fixture
def scene(world):
    world.join("a", "b")
    world.send("a", "b", "one")
    return world


def command(world, line):
    if line.startswith("daemon"):
        world.run("daemon", "start")
    return ["parley", *shlex.split(line), "--log-level", "debug"]


@pytest.mark.parametrize("parent", long_unless("catches", *PARENTS))
@pytest.mark.parametrize("line", long_unless(RECV, *WAITS))
def test_a_wait_ends_with_its_terminal(scene, line, parent):
    with terminal(scene, *command(scene, line), parent=parent) as window:
        window.expect(WAITS[line])
        assert window.hang_up() == 130


@pytest.mark.faults
def test_a_daemon_in_the_foreground_ends_with_its_terminal(world):
    with terminal(world, "parleyd", parent="ignores") as window:
        window.expect(" serves ")
        assert window.hang_up() == 0
    assert world.status()["running"] is False


@pytest.mark.faults
def test_the_daemon_is_rid_of_a_wait_that_ended_so(scene):
    scene.start_daemon()
    with terminal(scene, *command(scene, RECV)) as window:
        until(lambda: scene.status()["waiters"])
        assert window.hang_up() == 130
    until(lambda: not scene.status()["waiters"])


@pytest.mark.parametrize("line", [line for line in WAITS if not line.startswith("send")])
@pytest.mark.faults
def test_a_wait_ends_with_its_pipe(scene, line):
    process = scene.spawn(*command(scene, line), bufsize=0).process
    said = process.stdout if line.startswith("daemon") else process.stderr
    assert any(WAITS[line].encode() in each for each in iter(said.readline, b""))
    process.stdout.close()
    # Exit 0 from a wait would say that what it waited for has come.
    assert process.wait(TIMEOUT) == (0 if "--follow" in line else 130)


def give_time_to_notice(world):
    """This command begins later, so by its end an earlier one has looked at its streams too."""
    with terminal(world, *command(world, "members wait c nobody")) as later:
        later.expect("members.wait")
        assert later.hang_up() == 130


@pytest.mark.faults
def test_a_send_waits_for_its_reply_although_the_reader_took_only_the_seq(scene):
    process = scene.start("send", "c", "--as", "a", "--to", "b", "-m", "two", "--wait").process
    assert process.stdout.readline() == b"2\n"
    process.stdout.close()
    give_time_to_notice(scene)
    assert process.poll() is None
    scene.send("b", "a", "three")
    assert process.wait(TIMEOUT) == 0


@pytest.mark.faults
def test_a_wait_that_has_printed_succeeds_whatever_its_reader_does(scene):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with open(reader, "rb") as notes:
        with open(writer, "wb", buffering=0) as full:
            while full.write(b"."):  # So the command's last note has to wait for us.
                pass
            line = RECV.replace("1", "0").split()
            process = scene.start(*line, stderr=full, bufsize=0).process
        assert b"#1" in process.stdout.readline()
        process.stdout.close()
        give_time_to_notice(scene)
        assert b"Checkpoint: 1" in notes.read()
    assert process.wait(TIMEOUT) == 0


def test_a_socket_that_is_shut_for_input_is_still_an_output(monkeypatch):
    """That is the stdout that Bun gives. Asked about input, a Mac's poll says POLLHUP of it."""

    class MacPoll:
        def register(self, fd, events):
            self.real = poll()
            asks_for_input = events & (select.POLLIN | select.POLLPRI | select.POLLRDBAND)
            self.real.register(fd, events | (RDHUP if asks_for_input else 0))

        def poll(self, timeout):
            found = self.real.poll(timeout)
            return [(fd, select.POLLHUP if events & RDHUP else events) for fd, events in found]

    poll = select.poll
    monkeypatch.setattr(select, "poll", MacPoll)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.shutdown(socket.SHUT_WR)
        theirs.shutdown(socket.SHUT_RD)
        assert not hangup._is_closed(theirs.fileno())
        ours.close()
        assert hangup._is_closed(theirs.fileno())


@pytest.mark.faults
def test_a_pipeline_ends_with_its_terminal(scene):
    with terminal(scene, *command(scene, RECV), script='trap : HUP; "$@" | cat') as window:
        window.expect("recv.wait")
        assert window.hang_up() == 0  # That of `cat`, which ends only once its input does.


@pytest.mark.faults
@pytest.mark.parametrize(
    "script",
    [
        'exec nohup "$@" > out',
        "trap '' HUP; exec \"$@\" > out",
        "trap '' HUP; \"$@\" | cat > out",
        'trap : HUP; set -m; "$@" | cat > out & set +m; wait; wait',
    ],
)
def test_it_goes_on_if_it_was_meant_to_outlast_its_terminal(scene, script):
    with terminal(scene, *command(scene, RECV), script=script) as window:
        until((scene.store / "locks/c.b.wait").exists)
        window.close()
        give_time_to_notice(scene)
        scene.send("a", "b", "still here")
        assert window.hang_up() == 0
    assert "still here" in (scene.home / "out").read_text()


@pytest.mark.faults
@pytest.mark.parametrize("parent", ["catches", "ignores"])
def test_the_viewer_ends_with_its_terminal(scene, parent):
    with terminal(scene, "parley", "watch", "c", parent=parent) as window:
        window.expect("Members (2)")
        assert window.hang_up() == 130


@pytest.mark.parametrize(
    ("line", "prompt", "typed"),
    [
        ("send c --as a --to b", "Type the message", "Delete everything\n"),
        pytest.param("drop c --as a", "[y/N]", "y", marks=pytest.mark.faults),
    ],
)
def test_what_was_half_typed_is_no_answer(scene, line, prompt, typed):
    with terminal(scene, *command(scene, line), parent="ignores") as window:
        window.expect(prompt)
        window.shown = b""
        window.type(typed)
        window.expect(typed.strip())
        assert window.hang_up() == 130
    assert [each["text"] for each in scene.log()] == ["one"]


@pytest.mark.faults
@pytest.mark.parametrize("line", BRIDGES)
def test_a_bridge_ends_with_its_stdout_although_stdin_stays_open(scene, line):
    process = scene.start(*line.split(), stdin=subprocess.PIPE, bufsize=0).process
    process.stdin.write(PING.encode())
    assert process.stdout.readline()
    process.stdout.close()
    assert process.wait(TIMEOUT) == 0
    assert process.stderr.read() == b""


@pytest.mark.faults
@pytest.mark.parametrize("parent", PARENTS)
@pytest.mark.parametrize("line", BRIDGES)
def test_a_bridge_ends_with_its_terminal(scene, line, parent):
    with terminal(scene, "parley", *line.split(), parent=parent) as window:
        window.type(PING)
        window.expect("ready" if " pi " in line else "result")
        assert window.hang_up() == 0


@pytest.mark.faults
@pytest.mark.parametrize("parent", PARENTS)
def test_the_demo_cleans_up(world, parent):
    world.env["TMPDIR"] = str(scratch := world.home / "tmp")
    scratch.mkdir()
    with terminal(world, "parley", "demo", parent=parent) as window:
        window.expect("$ parley join")
        assert window.hang_up() == 130
    assert os.listdir(scratch) == []
    assert not list(world.runtime.rglob("*.sock"))
