"""Stand-ins for harnesses: an inbox socket as Claude Code has one, and the far end of a bridge."""

import json
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from parley_client.api.session import Session, new_id
from parley_client.operations.paging import Bounds
from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.transport.router import Router
from tests.support import TIMEOUT, until

COURIERS = ("sender", "daemon", "bridge", "attached")
NEVER_AGAIN = 3600


def configure(world, **wake):
    """At the default path, so that commands and the test's own process both find it."""
    path = world.config
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(json.dumps({"wake": wake}))
    path.with_suffix(".new").replace(path)


def parse(text):
    """A notice's seq, role and attempt."""
    seq, role = re.match(r"\[Parley #(\d+) pending · \S+ · (\S+)\] ", text).groups()
    attempt = re.search(r"attempt (\d+)", text)
    return int(seq), role, int(attempt[1]) if attempt else 1


class Role:
    """A role driven from the test's process, which is much quicker than a command per step."""

    def __init__(self, world, role, sid=None, channel="c"):
        self.router = Router(Store(str(world.store)))
        self.session = Session(self.router, channel, role, sid)

    def append(self, to, text="Look.", **options):
        """The first half of a send, as a sender does it that can wake nobody."""
        plain = {"broadcast": False, "ack": None, "close": False, "expect_new": False}
        options = plain | {"last_seen": None} | options
        try:
            return self.session.send(text, new_id(), to=to.split(",") if to else [], **options)
        finally:
            self.router.close()

    def send(self, to, text="Look.", **options):
        """Returns the seq. What the sender was told is left in `told`."""
        sent = self.append(to, text, **options)
        self.told = {report["role"]: report["status"] for report in self.session.wake(sent)}
        self.router.close()
        return sent["seq"]

    def recv(self, last_seen=0):
        pages = list(self.session.receive(last_seen, Bounds()))
        self.router.close()
        return [message["seq"] for page in pages for message in page["messages"]]


class Agent:
    """What the stand-ins share. Notices are kept in order, so the next one shows any surplus."""

    def __init__(self, world, sid, env):
        self.world, self.sid, self.env = world, sid, env
        self.notices = queue.Queue()
        self.farewells = []
        """What it was told about roles that it has lost."""

    def _hear(self, text):
        if text.startswith("[Parley · "):
            self.farewells.append(text)
        else:
            self.notices.put(text)

    def run(self, *arguments, env=None, **options):
        return self.world.run(*arguments, env=self.env | (env or {}), **options)

    def join(self, role, *more, channel="c"):
        self.world.call("join", channel, "--as", role, *more, env=self.env)
        return Role(self.world, role, self.sid, channel)

    def text(self):
        return self.notices.get(timeout=TIMEOUT)

    def notice(self):
        return parse(self.text())


class Listener:
    """A Unix socket that takes lines and never answers."""

    def __init__(self, path, take):
        self.path, self.connections = path, 0
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(str(path))
        self._socket.listen(64)
        self._thread = threading.Thread(target=self._serve, args=[take], daemon=True)
        self._thread.start()

    def _serve(self, take):
        with suppress(OSError):
            while True:
                connection, _ = self._socket.accept()
                self.connections += 1
                with connection, connection.makefile("rb") as lines:
                    for line in lines:
                        take(json.loads(line))

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


def _failure(error, text):
    return {"isApiErrorMessage": True, "error": error, "message": {"content": [{"text": text}]}}


_WAITING = {"blocked": "permission prompt", "asking": "input needed"}
_LAST_ANSWERS = {
    "idle": {"message": {"content": [{"text": "ok"}]}},
    "limited": _failure("rate_limit", "You have hit your usage limit"),
    "billing": _failure("billing_error", "Credit balance is too low"),
}


class Claude(Agent):
    """A real process for its pid, its inbox, and the files that show its state."""

    def __init__(self, world, sid):
        self.process = world.spawn("cat", stdin=subprocess.PIPE).process
        self.address = world.runtime / "cc-socks" / f"{self.process.pid}.sock"
        env = {
            "CLAUDECODE": "1",
            "CLAUDE_CODE_SESSION_ID": sid,
            "CLAUDE_PID": self.process.pid,
            "CLAUDE_CODE_MESSAGING_SOCKET": self.address,
        }
        super().__init__(world, sid, env)
        self.frames = []
        self.inbox = Listener(self.address, self._take)
        world.closing.callback(lambda: self.inbox.close())  # A test may replace it.
        self.record = world.home / f".claude/sessions/{self.process.pid}.json"
        self.directory = world.home
        self._started = time.time()

    def set_state(self, state):
        """Write what Claude Code writes. Until then it has no record, so its state is unknown.

        One of idle, busy, blocked, asking, limited and billing; or killed, which leaves its files.
        """
        if state == "killed":
            self.inbox.close()
            self.process.kill()
            self.process.wait()
            return
        now = time.time()
        if state in _LAST_ANSWERS:
            project = re.sub("[^a-zA-Z0-9]", "-", str(self.directory))
            transcript = self.world.home / f".claude/projects/{project}/{self.sid}.jsonl"
            transcript.parent.mkdir(parents=True, exist_ok=True)
            with transcript.open("a") as file:
                file.write(json.dumps({"type": "assistant", **_LAST_ANSWERS[state]}) + "\n")
            os.utime(transcript, (now, now))  # A file system's clock is coarser than ours.
        record = {
            "pid": self.process.pid,
            "sessionId": self.sid,
            "cwd": str(self.directory),
            "startedAt": int(self._started * 1000),
            "messagingSocketPath": str(self.address),
            "status": "waiting" if state in _WAITING else "busy" if state == "busy" else "idle",
            "statusUpdatedAt": int(now * 1000),
        }
        if state in _WAITING:
            record["waitingFor"] = _WAITING[state]
        if sys.platform == "linux":
            stat = Path(f"/proc/{self.process.pid}/stat").read_text()
            record["procStart"] = stat.rpartition(")")[2].split()[19]
            record["pidDomain"] = f"linux:0:{os.readlink('/proc/self/ns/pid')}"
        self.record.parent.mkdir(parents=True, exist_ok=True)
        self.record.write_text(json.dumps(record))

    def _take(self, frame):
        self.frames.append(frame)
        if frame["type"] == "user":
            self._hear(frame["message"]["content"])

    def clear(self, sid):
        self.sid = self.env["CLAUDE_CODE_SESSION_ID"] = sid

    def edit_record(self, **fields):
        path = self.world.store / f"sessions/{self.sid}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))

    def end(self):
        self.inbox.close()
        self.address.unlink(missing_ok=True)
        self.record.unlink(missing_ok=True)
        self.process.kill()
        self.process.wait()


class Piped:
    """A bridge, from its harness's side."""

    def __init__(self, world, arguments, env=None):
        options = {"env": env, "stdin": subprocess.PIPE}
        self.process = world.start("integrations", *arguments, **options).process
        self._writing = threading.Lock()

    def listen(self, take):
        self._reader = threading.Thread(target=self._read, args=[take], daemon=True)
        self._reader.start()

    def _read(self, take):
        with suppress(ValueError, OSError):  # The world was closed.
            for line in self.process.stdout:
                take(json.loads(line))

    def write(self, frame):
        line = frame if isinstance(frame, bytes) else json.dumps(frame).encode()
        with self._writing:
            self.process.stdin.write(line + b"\n")
            self.process.stdin.flush()

    def hang_up(self):
        """Returns its exit code, and leaves its stderr in `err`."""
        self.process.stdin.close()
        self.err = self.process.stderr.read().decode()
        self._reader.join(TIMEOUT)
        assert "Traceback" not in self.err, self.err
        return self.process.wait(TIMEOUT)


class Mcp(Piped):
    """Claude Code's bridge. Whatever it writes is kept in `messages`."""

    def __init__(self, world, env):
        super().__init__(world, ["claude"], env)
        self.messages = queue.Queue()
        self.listen(self.messages.put)

    def call(self, method, params=None, key=1):
        self.write({"jsonrpc": "2.0", "id": key, "method": method, "params": params or {}})
        return self.messages.get(timeout=TIMEOUT)


class Pi(Agent):
    """A session with the extension. `answer` is what it says to a wake; None is silence."""

    def __init__(self, world, sid, *, started=True, env=None):
        super().__init__(world, sid, {"PI_CODING_AGENT": "true", "PI_SESSION_ID": sid})
        self.answer = {"success": True}
        if started:
            self.start(env)

    def start(self, env=None, command="pi"):
        self.frames = []
        self.bridge = Piped(self.world, (command, "--sid", self.sid), env)
        self.bridge.listen(self._take)
        until(lambda: self.frames, "the bridge")

    def _take(self, frame):
        self.frames.append(frame)
        if frame["type"] == "wake":
            if answer := self.answer:
                self.bridge.write({"id": frame["id"]} | answer)
            self._hear(frame["notification"])

    def set_state(self, state):
        """As for `Claude`."""
        if state == "killed":
            self.bridge.process.kill()
            self.bridge.process.wait()
            return
        named = {"asking": "blocked", "billing": "limited"}.get(state, state)
        self.bridge.write({"type": "state", "state": named, "billing": state == "billing"})

    def end(self):
        assert self.bridge.hang_up() == 0


def await_bridges(world, count):
    until(lambda: world.status()["bridges"] == count, f"{count} attached bridges")


def member(world, role, channel="c"):
    members = world.call("members", "list", channel, "--json").json
    return next(each for each in members if each["role"] == role)


def await_state(world, role, state):
    """Returns the member."""
    return until(lambda: (found := member(world, role))["state"] == state and found, state)


def await_settled(world, role, state="delivered", seq=None):
    """A harness has a notice a moment before its courier has recorded that."""

    def settled():
        with suppress(FileNotFoundError, ValueError):  # It may be half overwritten.
            rows = json.loads((world.store / "state/c.notices").read_text())["roles"]
            row = rows.get(role, {})
            return row.get("state") == state and seq in (None, row["seq"]) and row

    return until(settled, f"a {state} notice")


class Scene:
    """A world in which one kind of courier delivers, and a sender `a` who cannot be woken."""

    def __init__(self, world, courier):
        self.world, self.courier = world, courier
        self.bridged = courier in ("bridge", "attached")
        self._bridges = 0
        if courier in ("daemon", "attached"):
            world.start_daemon()
        self.a = Role(world, "a")
        self.a.session.join("never", False)

    def agent(self, sid="s1"):
        if not self.bridged:
            return Claude(self.world, sid)
        agent = Pi(self.world, sid)
        self._bridges += 1
        if self.courier == "attached":
            await_bridges(self.world, self._bridges)
        return agent

    def keep_time(self, done):
        """With no daemon or bridge, only a send makes the notices that have fallen due."""

        def tick():
            if self.courier == "sender":
                self.a.send("nobody")
            return done()

        until(tick)

    def timed_notice(self, agent):
        self.keep_time(lambda: not agent.notices.empty())
        return agent.notice()


def suspend(world, process):
    """Under the channel's lock, so that the process does not stop while it holds that."""
    with open_channel(Store(str(world.store)), "c", "write"):
        process.send_signal(signal.SIGSTOP)
        until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
