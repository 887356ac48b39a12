"""The soak's rounds: messages flow, faults strike and end, and then all is quiet.

Every message must be read in that quiet, or the next round's mail would cover for a lost notice.
The daemon is ended only in the first half of the rounds, and is measured through the second.
"""

import json
import os
import queue
import random
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import cycle, islice

import psutil

from tests.soak.faults import Faults, mount_disk
from tests.soak.readers import ClaudeAgent, PiAgent, Waiter, WaitingCommand
from tests.soak.tally import Sent, early_and_late, stored_in, tally
from tests.support import TIMEOUT
from tests.wake.agents import configure

_SENDERS = (
    *(("library", route) for route in ("auto", "never", "require")),
    ("command", "auto"),
    *(("library", route) for route in ("auto", "never", "require", "auto")),
)
# Channel, role, kind, route, and its share of the mail. The daemon takes a shorter way with a
# channel in which nobody can be woken. Only `require` shows a wait that the daemon forgot.
_READERS = (
    ("agents", "claude", ClaudeAgent, "auto", 5),
    ("agents", "pi", PiAgent, "never", 5),
    ("mixed", "claude2", ClaudeAgent, "never", 5),
    ("mixed", "auto", Waiter, "auto", 5),
    ("waiters", "require", Waiter, "require", 25),
    ("waiters", "never", Waiter, "never", 25),
    ("waiters2", "auto2", Waiter, "auto", 29),
    ("waiters2", "command", WaitingCommand, "auto", 1),
)
_EARLY_FAULTS = (
    ["killed"],
    ["stopped"],
    ["killed", "index_deleted"],
    ["killed", "disk_full"],
    ["stopped", "index_deleted"],
    ["frozen", "disk_full"],
)
_LATE_FAULTS = (["frozen"], ["index_deleted"], ["disk_full"], [])
FEWEST_ROUNDS = 2 * len(_EARLY_FAULTS)

_FAULT_SECONDS = (1.2, 2.5)  # Past the second after which a client gives up on the daemon.
_BODY_SIZES = (0, 20, 20, 50, 50, 100, 100, 200, 400, 2000)
_DISK_PER_MESSAGE = 1000
_SPARE_DISK = 8 << 20
_MOST_MEMORY = 60  # MiB
_MOST_GROWTH = 1.25  # From the end of the warm-up.
# Messages. In a shorter life the daemon is still starting threads, so its growth is only shown.
_LONG_LIFE = 10_000


def _show_growth(name, samples):
    early, late = early_and_late(samples)
    print(f"  {name}: {early:.1f} early, {late:.1f} late, {max(samples):.1f} at most")
    return early, late


class Campaign:
    def __init__(self, world, messages, processes, rounds, seed):
        self._world, self._messages, self._processes = world, messages, processes
        self._rounds, self._seed = rounds, seed
        self._random = random.Random(seed)
        self._orders = queue.Queue()
        self._ordered = 0
        self._counting = threading.Lock()
        self._routes, self._doubts = Counter(), Counter()
        self._confirmed, self._overdue = defaultdict(list), defaultdict(set)
        self._faults = Faults(world, self._doubts)
        self._life = []

    def run(self):
        """Prints the report, and returns what is wrong."""
        started = time.monotonic()
        self._set_up()
        for number, faults in enumerate(self._schedule(), 1):
            self._round(self._messages * number // self._rounds - self._ordered, faults)
            daemon = psutil.Process(self._world.daemon.pid)
            memory, descriptors = daemon.memory_info().rss / 2**20, daemon.num_fds()
            if number > self._rounds // 2:
                self._life.append((self._ordered, memory, descriptors))
            progress = f"{time.monotonic() - started:4.0f} s {self._ordered:8,} messages"
            print(f"{progress} {memory:5.1f} MiB {descriptors:3} fds", *faults, file=sys.stderr)
            if any(self._overdue.values()):
                break  # Each further round might wait as long.
        print(f"{self._ordered:,} messages from {self._processes} processes, seed {self._seed}")
        return self._report()

    def _set_up(self):
        world = self._world
        mount_disk(world.store, _SPARE_DISK + _DISK_PER_MESSAGE * self._messages)
        # Nobody is slowed. Repeats come sooner than by default, and are reported.
        configure(world, window_seconds=0.001, repeat_seconds=[10, 20])
        world.start_daemon()
        self._readers = [kind(world, c, role, route) for c, role, kind, route, _ in _READERS]
        for number, (means, route) in enumerate(islice(cycle(_SENDERS), self._processes)):
            role = f"sender{number}"
            for channel in {reader.channel for reader in self._readers}:
                Waiter(world, channel, role, "never")
            command = (sys.executable, "-m", "tests.soak.sender", role, means)
            options = {"env": {"PARLEY_DAEMON": route}, "stdin": subprocess.PIPE, "stderr": None}
            _background(self._feed, world.spawn(*command, **options).process, f"{means} {route}")
        for reader in self._readers:
            _background(reader.run)

    def _schedule(self):
        half = self._rounds // 2
        early = list(islice(cycle(_EARLY_FAULTS), half))
        self._random.shuffle(early)
        return [*early, *islice(cycle(_LATE_FAULTS), self._rounds - half)]

    def _round(self, size, faults):
        marks = {channel: len(sent) for channel, sent in self._confirmed.items()}
        self._order(size // 2)
        # With sends still in flight, and more to come.
        self._await_confirmed(self._ordered - self._random.randrange(size // 4))
        with ExitStack() as stack:
            for name in faults:
                stack.enter_context(getattr(self._faults, name)())
            self._order(size - size // 2)
            time.sleep(self._random.uniform(*_FAULT_SECONDS) if faults else 0)
        self._await_confirmed(self._ordered)
        deadline = time.monotonic() + TIMEOUT
        for reader in self._readers:
            new = self._confirmed[reader.channel][marks.get(reader.channel, 0) :]
            mail = [sent for sent in new if reader.role in sent.to]
            while (unread := {sent.text for sent in mail if sent.seq > reader.last_seen}) and (
                time.monotonic() < deadline
            ):
                time.sleep(0.05)
            self._overdue[reader.channel] |= unread

    def _order(self, count):
        shares = [share for *_, share in _READERS]
        for reader in self._random.choices(self._readers, shares, k=count):
            self._ordered += 1
            to = [reader.role]
            if self._random.random() < 0.02:
                to = [each.role for each in self._readers if each.channel == reader.channel]
            key = f"m{self._ordered}"
            text = f"{key} é\n" + "x" * self._random.choice(_BODY_SIZES) + "."
            self._orders.put((reader.channel, to, key, text))

    def _feed(self, process, route):
        while True:
            channel, to, _, text = order = self._orders.get()
            process.stdin.write(json.dumps(order).encode() + b"\n")
            process.stdin.flush()
            while not (answer := process.stdout.readline().decode().strip()).isdigit():
                assert answer, f"a sender ({route}) has ended"
                with self._counting:
                    self._doubts[answer] += 1
            with self._counting:
                self._confirmed[channel].append(Sent(int(answer), text, to))
                self._routes[route] += 1

    def _await_confirmed(self, goal):
        count, since = None, 0
        while True:
            with self._counting:
                before, count = count, self._routes.total()
            if count >= goal:
                return
            since = since if count == before else time.monotonic()
            assert time.monotonic() < since + TIMEOUT, f"sending is stuck: {self._doubts}"
            assert self._world.daemon.poll() is None, self._log()
            time.sleep(0.02)

    def _log(self):
        return (self._world.home / "parleyd.log").read_text()

    def _report(self):
        _show("confirmed", self._routes)
        _show("retried by id after", self._doubts)
        _show("notices", sum((reader.notices for reader in self._readers), Counter()))
        _show("faults", self._faults.struck)
        problems = [f"{name} never struck" for name, n in self._faults.struck.items() if not n]
        if "Traceback" in self._log():
            problems.append(f"the daemon logged a failure:\n{self._log()}")
        if self._ordered == self._messages:
            problems += self._report_growth()
        return problems + self._report_harm()

    def _report_growth(self):
        sent, memory, descriptors = zip(*self._life, strict=True)
        print(f"the last daemon, from message {sent[0]:,} to {sent[-1]:,}:")
        problems = []
        early, late = _show_growth("memory (MiB)", memory)
        if max(memory) >= _MOST_MEMORY:
            problems.append(f"memory reached {_MOST_MEMORY} MiB")
        if sent[-1] - sent[0] < _LONG_LIFE:
            print(f"  (under {_LONG_LIFE:,} messages, so the growth of memory is not judged)")
        elif late > early * _MOST_GROWTH:
            problems.append("memory grew by more than a quarter")
        early, late = _show_growth("descriptors", descriptors)
        # Each sender may or may not be connected when we look.
        if late > early + 2 * self._processes:
            problems.append(f"descriptors grew by more than {2 * self._processes}")
        return problems

    def _report_harm(self):
        harm = defaultdict(list)
        for channel, confirmed in self._confirmed.items():
            stored = stored_in((self._world.channels / f"{channel}.jsonl").read_bytes())
            shown = {each.role: each.shown for each in self._readers if each.channel == channel}
            for kind, texts in tally(confirmed, stored, shown, self._overdue[channel]).items():
                harm[kind] += [f"{channel} {text[:20]!r}" for text in texts]
        for kind, found in harm.items():
            print(f"{kind}: {len(found)}")
        return [f"{kind}, such as {found[0]}" for kind, found in harm.items() if found]


def _show(title, counts):
    print(f"{title}:", ", ".join(f"{name} {n:,}" for name, n in sorted(counts.items())))


def _background(task, *arguments):
    def run():
        try:
            task(*arguments)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=run, daemon=True).start()
