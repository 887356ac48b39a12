"""Scripted models that work as a team's brief tells them to.

A turn is a generator, which yields each command or tool call and is sent its output. Like a real
agent, it acts only on what its harness shows it.
"""

import json
import re
import shlex
import threading
import uuid

from tests.real.model import NOTICE
from tests.real.protocols import Call, Use
from tests.support import TIMEOUT

_BRIEF = re.compile(r"team's channel (\S+), and the lane's channel (\S+)\..*Now run", re.DOTALL)


def _objects(output):
    return [json.loads(line) for line in re.findall(r"^(?:Output: )?(\{.*\})\s*$", output, re.M)]


def _tool(name, **arguments):
    return Use(f"mcp__parley__{name}", arguments)


class Teammate:
    def __init__(self, role, model):
        self.role, self.model = role, model
        self.sessions = 0
        self._is_woken = False
        self._turn = self._call = None
        self._lock = threading.Lock()
        model.respond = self._respond

    def _respond(self, request):
        with self._lock:
            if brief := _BRIEF.search(request.text):
                self.channel, self.lane = brief.groups()
                self.sessions += 1
                self._seen = dict.fromkeys(brief.groups(), 0)
                self._turn = self._call = None
            self._is_woken |= bool(self.sessions and (brief or NOTICE.search(request.text)))
            output = None
            if self._call:
                output = next((e.text for e in request.entries if e.call == self._call.id), None)
                if output is None:  # The harness dropped the response, and asks again.
                    return self._call
            self._turn = self._turn or self._while_woken()
            try:
                step, key = self._turn.send(output), f"call_{uuid.uuid4().hex[:20]}"
                self._call = step._replace(id=key) if isinstance(step, Use) else Call(key, step)
            except StopIteration:
                self._turn = self._call = None
            return self._call or "ok"

    def _while_woken(self):
        while self._is_woken:
            self._is_woken, mail = False, []
            for channel, seen in self._seen.items():
                output = yield f"parley recv {channel} --as {self.role} --last-seen {seen} --json"
                messages = [each for each in _objects(output) if "from" in each]
                self._seen[channel] = max([seen, *(each["seq"] for each in messages)])
                mail += messages
            yield from self.act(mail)

    def send(self, text, options):
        words = f"parley send {self.channel} --as {self.role} {options} --json"
        return _objects((yield f"{words} -m {shlex.quote(text)}"))[0]["seq"]

    def tasks(self):
        return _objects((yield f"parley tasks {self.channel} --json"))


class Lead(Teammate):
    """Gives out three tasks, of which the last waits for the first, and approves each delivery."""

    def __init__(self, role, model, workers):
        super().__init__(role, model)
        self.may_review = threading.Event()
        self.diffs = []
        self._workers, self._goal = workers, None

    def act(self, mail):
        for message in mail:
            if message["from"] == "human" and not self._goal:
                self._goal, (first, second, third) = message["seq"], self._workers
                seq = yield from self.send(f"{first}: write your file.", "--task --broadcast")
                yield from self.send(f"{second}: write your file.", "--task --broadcast")
                yield from self.send(f"{third}: write yours.", f"--task --broadcast --after {seq}")
            elif found := re.search(r"submitted (\S+) at ([0-9a-f]+)", message["text"]):
                assert self.may_review.wait(3 * TIMEOUT)
                self.diffs.append((yield _tool("lane_show", branch=found[1])))
                yield _tool("lane_review", branch=found[1], tip=found[2], verdict="approve")
        if self._goal and [each["seq"] for each in (yield from self.tasks())] == [self._goal]:
            yield from self.send("All three are on main.", f"--done {self._goal}")


class Worker(Teammate):
    """Claims the task that names it, and delivers the file ROLE.txt with the lane's tools."""

    has_submitted = False

    def act(self, mail):
        tasks = yield from self.tasks()
        task = next((each for each in tasks if each["title"].startswith(f"{self.role}:")), None)
        if not task or task["state"] == "waiting":
            return
        if task["state"] == "open":
            yield from self.send("Mine.", f"--ack {task['seq']}")
        if any(each["text"].startswith("Landed") for each in mail):
            yield from self.send("It has landed.", f"--done {task['seq']}")
        elif not self.has_submitted:
            self.has_submitted = yield from self.deliver()

    def deliver(self):
        yield _tool("lane_update")
        yield from self.write()
        yield _tool("lane_commit", message=f"Add {self.role}.txt")
        yield _tool("lane_submit", brief="Write a file.", report="It is written.")
        return True

    def write(self):
        yield f"echo {self.role} > {self.role}.txt"


class Copier(Worker):
    """For Qwen Code. Its file lists the worktree, which shows what had landed before it began."""

    def write(self):
        directory, *names = re.search(r"Output: (.*)\nError", (yield "pwd; ls"), re.S)[1].split()
        path = f"{directory}/{self.role}.txt"
        yield Use("write_file", {"file_path": path, "content": " ".join(names)})


class Staller(Worker):
    """For Pi, which has no tools. Its first session writes the file, and gets no further."""

    has_stalled = False

    def deliver(self):
        if self.sessions == 1:
            yield from self.write()
            self.has_stalled = True
            return False
        yield f"git add {self.role}.txt && git commit -m 'Add a file' --trailer 'Provenance: Pi'"
        yield f"parley lane submit $(git branch --show-current) --as {self.role}"
        return True
