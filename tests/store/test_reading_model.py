"""Hypothesis reads, skips, fails, edits and restores, and no mail may be missed.

The property: every message for a role that can be woken was shown to it, or is unread. If it is
unread and not quiet, it has had its notice or is owed one. Messages are known by their text, since
an edit may renumber them.
"""

import itertools
import math
import os
import time
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from parley_client.api.reading import Reading
from parley_client.api.session import Session
from parley_client.operations import history, inbox, membership, sending
from parley_client.operations.paging import Bounds
from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.transport.router import Router
from parley_client.wake import notices
from parley_client.wake.couriers import SENDER, Courier
from tests.store import dotnet
from tests.store.local import Local
from tests.store.test_model import pick, places
from tests.wake.agents import configure

# What the strictest harness passes on of a command's output, in bytes.
HARNESS_SHOWS = 10_000
bounds = st.sampled_from([Bounds(), Bounds(), Bounds(limit=1), Bounds(max_bytes=8000)])
# Which files, by the directories that hold them.
parts = st.sampled_from([["channels", "state"], ["channels"], ["state"]])


class Mail(RuleBasedStateMachine):
    """Role a writes to role b."""

    def __init__(self, world, files, router, reached):
        super().__init__()
        self.world, self.files, self.router, self.reached = world, files, router, reached
        self.numbers = itertools.count()
        self.shown, self.noticed = set(), set()
        self.backups = []
        self.sid = "s0"
        files.do(membership.join, role="b", sid=self.sid, wake="pi")
        self.send(False, 9000)
        self.send(False, 0)
        self.copy(["channels", "state"])

    def mail(self):
        messages, page = [], {"more": True}
        while page["more"]:
            page = self.files.do(
                history.messages_log, limit=0, to="b", after=messages[-1]["seq"] if messages else 0
            )
            messages += page["messages"]
        return messages

    def name(self, message):
        return message["text"].partition(" ")[0]

    def last_seen(self, place):
        """Any seq at all, as a confused reader might give."""
        return pick([0, *(seq for seq, _ in self.files.log())], place)

    @rule(quiet=st.sampled_from([False, False, True]), size=st.sampled_from([0, 0, 5000, 9000]))
    def send(self, quiet, size):
        self.files.send(f"{next(self.numbers)} {'x' * size}", quiet=quiet)

    @rule()
    def send_with_the_dotnet_tool(self):
        self.files.append(dotnet.message("a", "a", str(next(self.numbers)), "b"))

    @rule(place=places)
    def answer(self, place):
        options = {"to": ["a"], "last_seen": self.last_seen(place)}
        self.files.do(
            sending.send, role="b", sid=self.sid, id=os.urandom(8).hex(), text="x", **options
        )

    @rule(
        place=places,
        bounds=bounds,
        waits=st.booleans(),
        fails=st.sampled_from([False, False, True]),
    )
    def read(self, place, bounds, waits, fails):
        session = Session(self.router, self.files.name, "b", self.sid)
        reading = Reading(session, self.last_seen(place), for_a_model=True)
        reading.check()
        room = HARNESS_SHOWS
        for page in reading.wait(0, bounds) if waits else reading.receive(bounds):
            if fails:
                self.reached["failed output"] += bool(page["messages"])
                return
            for message in page["messages"]:
                room -= len(message["text"])
                if room >= 0:
                    self.shown.add(self.name(message))
            reading.record()
        self.reached["missed"] += bool(reading.missed)
        self.reached["overflow"] += bool(reading.overflow)

    @rule()
    def catch_up(self):
        """As an agent that does as it is told. It must get to the end."""
        for _ in self.mail():
            session = Session(self.router, self.files.name, "b", self.sid)
            reading = Reading(session, self.mailbox()["lastSeen"], for_a_model=True)
            for page in reading.receive(Bounds(max_bytes=8000)):
                self.shown |= set(map(self.name, page["messages"]))
                reading.record()
            if not reading.remaining:
                break
        assert self.mailbox()["unread"] == 0

    @rule()
    def take_over(self):
        self.sid = f"s{next(self.numbers)}"
        self.files.do(membership.join, role="b", sid=self.sid, wake="pi", force=True)

    @rule()
    def give_notice(self):
        for notice in self.files.do(notices.take_due, courier=Courier(SENDER)).notices:
            self.files.do(notices.settle, outcomes=[notices.Outcome(notice, None)])
            self.noticed |= set(map(self.name, self.mail()))
            self.reached["notice"] += 1

    def paths(self, directories):
        found = (
            p for each in directories for p in self.world.store.glob(f"{each}/{self.files.name}.*")
        )
        return [path for path in found if path != self.files.roster]

    def save_by_rename(self, files):
        with self.files.locked():
            for path, data in files.items():
                scratch = path.with_name("scratch")
                scratch.write_bytes(data)
                scratch.replace(path)

    def back_up(self, directories):
        with self.files.locked():
            return {path: path.read_bytes() for path in self.paths(directories)}

    @rule(which=parts)
    def copy(self, which):
        before = self.mailbox()
        self.backups.append((self.sid, self.back_up(which)))
        self.save_by_rename(self.backups[-1][1])
        assert self.mailbox() == before

    @precondition(lambda self: self.backups and self.backups[-1][0] == self.sid)
    @rule(place=places)
    def restore(self, place):
        self.save_by_rename(pick([files for sid, files in self.backups if sid == self.sid], place))
        self.reached["restore"] += 1

    @rule(place=places, count=st.sampled_from([1, 2]))
    def remove_lines(self, place, count):
        lines = self.files.path.read_bytes().splitlines(keepends=True)
        start = pick(range(len(lines)) or [0], place)
        del lines[start : start + count]
        self.save_by_rename({self.files.path: b"".join(lines)})

    @rule()
    def start_or_stop_the_daemon(self):
        if self.reached["daemon"] >= self.reached["run"] / 3:  # Each start takes half a second.
            return
        running = self.world.daemon and self.world.daemon.poll() is None
        self.world.stop_daemon() if running else self.world.start_daemon()
        self.reached["daemon"] += 1

    def mailbox(self):
        return self.files.do(inbox.inbox, sid=self.sid)["roles"][0]

    @invariant()
    def no_mail_is_missed(self):
        unshown = [each for each in self.mail() if self.name(each) not in self.shown]
        read = self.mailbox()["lastSeen"]
        assert [self.name(each) for each in unshown if each["seq"] <= read] == []
        loud = [each for each in unshown if "quiet" not in each]
        if any(self.name(each) not in self.noticed for each in loud):
            with open_channel(self.files.store, self.files.name) as files:
                [standing] = notices.standings(files)
            assert standing.decide(SENDER, time.time()).until < math.inf


def explore(world, *, start, examples):
    set_hypothesis_home_dir(world.home)
    configure(world, repeat_seconds=[], limit=1000)  # So that a notice is at once out of repeats.
    names, reached = itertools.count(), Counter()

    @seed(start)
    def machine():
        reached["run"] += 1
        return Mail(world, Local(world, "a", name=f"c{next(names)}"), router, reached)

    options = settings(
        max_examples=examples,
        stateful_step_count=40,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with closing(Router(Store(str(world.store)))) as router:
        run_state_machine_as_test(machine, settings=options)
    wanted = ("failed output", "missed", "overflow", "notice", "restore", "daemon")
    assert [each for each in wanted if not reached[each]] == []


def test_no_mail_is_missed(world):
    explore(world, start=0, examples=25)


@pytest.mark.faults
def test_no_mail_is_missed_for_longer(world):
    """To search further, set MODEL_SEED and MODEL_EXAMPLES."""
    start, examples = os.environ.get("MODEL_SEED", 1), os.environ.get("MODEL_EXAMPLES", 200)
    explore(world, start=int(start), examples=int(examples))
