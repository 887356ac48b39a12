"""Hypothesis takes the same steps on the real store and on `model.py`, and compares the answers.

Each step picks its caller: a real daemon, a process that remembers the channel, or a new one.
Looking is a step too, since a look after every step would refresh what they remember.
"""

import itertools
import os
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from parley_client import ParleyError
from parley_client.operations import dropping, history, membership, pruning, receiving, sending
from parley_client.store.home import Store
from parley_client.store.index_files import SUFFIXES
from parley_client.transport.router import Router
from tests.store import dotnet
from tests.store.local import Local, restore, saved
from tests.store.model import Line, Model, Refused

CALLERS = ("new", "lasting", "daemon")
callers = st.sampled_from(CALLERS)
pruners = st.sampled_from([*CALLERS, ".NET"])
roles = st.sampled_from("abc")
sids = st.sampled_from(["s1", "s2"])
# None is the session that holds the role, so that most steps are accepted.
sessions = st.sampled_from([None, None, None, "s1", "s2"])
recipients = st.sampled_from(["a", "b", "c", None])
texts = st.sampled_from(["", " é\u2028+😀", '\n{"text":"x"}\r\n.', "long" * 200])
# Which of the index's files.
parts = st.sampled_from([(0, 1, 2), (0, 1, 2), (0,), (0,), (1,), (2,), (0, 1), (1, 2)])
# How far along a list to pick.
places = st.sampled_from([1, 0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97])


def pick(items, place):
    return items[round(place * (len(items) - 1))]


def told(messages):
    return [(each["seq"], each["from"], each["sid"], each["text"]) for each in messages]


def expected(lines):
    return [(line.seq, line.role, line.sid, line.text) for line in lines]


class Channel(RuleBasedStateMachine):
    def __init__(self, files, router, reached):
        super().__init__()
        self.files, self.router, self.reached = files, router, reached
        self.model = Model()
        self.numbers = itertools.count()
        self.attempts = []
        self.index = [files.state / (files.name + suffix) for suffix in SUFFIXES]
        self.copies = []

    def call(self, caller, operation, **params):
        indexed = self.index[0].exists()
        result = self.router(caller).call(operation, channel=self.files.name, **params)
        self.reached[operation.__name__, caller] += 1
        self.reached[operation.__name__, "indexed"] += indexed
        self.reached[operation.__name__, "saves"] += not indexed and self.index[0].exists()
        return result

    def both(self, predict, caller, operation, **params):
        """The model's answer and the store's, or None if they refuse alike."""
        try:
            prediction = predict()
        except Refused as refusal:
            with pytest.raises(ParleyError) as error:
                self.call(caller, operation, **params)
            assert error.value.code == refusal.args[0]
            return None
        return prediction, self.call(caller, operation, **params)

    def session(self, role, sid):
        return sid or self.model.members.get(role, "s1")

    def line(self, role, sid, text, to):
        return Line(role, self.session(role, sid), f"{next(self.numbers)}{text}", to)

    @initialize(
        joiners=st.lists(callers, min_size=1, max_size=3),
        length=st.sampled_from([0, 2, 62, 63, 126]),  # The index is saved every 64 lines.
    )
    def begin(self, joiners, length):
        for caller, role in zip(joiners, "abc", strict=False):
            self.join(caller, role, "s1", False)
        self.many_unlocked(length)

    @rule(caller=callers, role=roles, sid=sids, force=st.booleans())
    def join(self, caller, role, sid, force):
        params = {"role": role, "sid": sid, "force": force}
        self.both(
            lambda: self.model.join(**params), caller, membership.join, wake="never", **params
        )

    @rule(caller=callers, role=roles, sid=sessions)
    def leave(self, caller, role, sid):
        params = {"role": role, "sid": self.session(role, sid)}
        self.both(lambda: self.model.leave(**params), caller, membership.leave, **params)

    @rule(caller=callers, role=roles, sid=sessions, member=roles)
    def remove(self, caller, role, sid, member):
        params = {"role": role, "sid": self.session(role, sid), "member": member}
        self.both(lambda: self.model.remove(**params), caller, membership.members_remove, **params)

    def attempt(self, caller, line):
        model = self.model
        params = {"role": line.role, "sid": line.sid, "id": line.id, "text": line.text}
        params |= {"to": [line.to]} if line.to else {"broadcast": True}
        if answers := self.both(lambda: model.earlier(line), caller, sending.send, **params):
            earlier, sent = answers
            assert sent["repeated"] == bool(earlier)
            if earlier:
                assert (sent["seq"], sent["dropped"]) == (earlier.seq, earlier.dropped)
                self.reached["repeat"] += 1
            else:
                assert sent["seq"] > model.last_seq
                assert sent["seq"] == model.last_seq + 1 or model.may_skip
                model.store(line, sent["seq"])
                model.may_skip = False
            model.tail = None

    @rule(caller=callers, role=roles, sid=sessions, text=texts, to=recipients)
    def send(self, caller, role, sid, text, to):
        line = self.line(role, sid, text, to)
        line.id = f"k{next(self.numbers)}"
        self.attempts.append(replace(line))
        self.attempt(caller, line)

    @precondition(lambda self: self.model.members)
    @rule(caller=callers, place=places, count=st.sampled_from([2, 5, 20]))
    def send_many(self, caller, place, count):
        for n in range(count):
            self.send(caller, pick(list(self.model.members), place), None, "", "abc"[n % 3])

    @precondition(lambda self: self.attempts)
    @rule(
        caller=callers,
        place=places,
        change=st.sampled_from([{}, {}, {}, {"text": "x"}, {"to": "c"}, {"role": "b"}]),
        sid=st.sampled_from([None, None, "s1", "s2"]),
    )
    def retry(self, caller, place, change, sid):
        first = pick(self.attempts, place)
        self.attempt(caller, replace(first, sid=sid or first.sid, **change))

    @rule(caller=callers, place=places, role=roles, force=st.sampled_from([True, True, False]))
    def drop(self, caller, place, role, force):
        seq = pick(range(1, self.model.last_seq + 1) or [1], place)
        params = {"seq": seq, "role": role, "sid": self.session(role, None), "force": force}
        self.both(lambda: self.model.drop(**params), caller, dropping.drop, **params)

    @rule(dropper=callers, looker=callers, place=places, which=parts)
    def drop_behind_the_index(self, dropper, looker, place, which):
        """A drop is the one change that leaves the transcript's size as it was."""
        self.drop(dropper, place, "a", force=True)
        self.restore_index(looker, 1, which)

    @rule(pruner=pruners, joiner=callers, role=roles, sid=sids)
    def start_again(self, pruner, joiner, role, sid):
        self.prune(pruner, days=0)
        self.join(joiner, role, sid, force=False)

    @rule(caller=callers, role=roles, sid=sessions, place=places)
    def recv(self, caller, role, sid, place):
        last_seen = pick(range(self.model.last_seq + 1), place)
        params = {"role": role, "sid": self.session(role, sid), "last_seen": last_seen}
        if answers := self.both(
            lambda: self.model.recv(**params), caller, receiving.recv, **params
        ):
            mail, page = answers
            while page["more"]:
                count = len(page["messages"])
                assert told(page["messages"]) == expected(mail[:count])
                params["last_seen"], mail = mail[count - 1].seq, mail[count:]
                page = self.call(caller, receiving.recv, **params)
            assert told(page["messages"]) == expected(mail)

    @rule(caller=pruners, days=st.sampled_from([30, 0]))
    def prune(self, caller, days):
        gone = self.model.prune(idle=not days)
        if caller != ".NET":
            assert self.call(caller, pruning.prune, days=days) == gone
        elif gone:
            dotnet.prune(self.files.path)

    @rule(role=roles, text=texts, to=recipients, cut=st.sampled_from([0, 0, 1, 2, 40]))
    def append_unlocked(self, role, text, to, cut):
        """With its last `cut` bytes missing."""
        line = self.line(role, None, text, to)
        data = dotnet.message(line.role, line.sid, line.text, line.to)
        self.files.append(data[: len(data) - cut])
        self.model.append_unlocked(line, {0: None, 1: "whole"}.get(cut, "torn"))

    @rule(count=st.sampled_from([30, 63, 64]))
    def many_unlocked(self, count):
        for n in range(count):
            self.append_unlocked("ab"[n % 2], "", ("b", "a", None)[n % 3], 0)

    @precondition(lambda self: self.model.lines)
    @rule()
    def rewrite(self):
        dotnet.drop(self.files.path)
        self.model.rewrite()

    @rule(which=parts)
    def delete_index(self, which):
        for n in which:
            self.index[n].unlink(missing_ok=True)

    @invariant()
    def copy_index(self):
        """Runs after every step."""
        if all(path.exists() for path in self.index):
            copy = [saved(path) for path in self.index]
            if copy not in self.copies:
                self.copies.append(copy)

    @rule(caller=callers, place=places, which=parts)
    def restore_index(self, caller, place, which):
        # Not a precondition, which must be the same in every run: the daemon saves at its own time.
        if not self.copies:
            return
        for n in which:
            restore(self.index[n], *pick(self.copies, place)[n])
        self.reached["restore"] += 1
        self.look(caller)

    @rule(caller=callers)
    def look(self, caller):
        model, found, page = self.model, [], {"more": True}
        while page["more"]:
            after = found[-1][0] if found else 0
            page = self.call(caller, history.messages_log, limit=0, after=after)
            found += told(page["messages"])
        assert found == expected(model.standing)
        members = self.call(caller, membership.members_list)["members"]
        assert {each["role"]: each["sid"] for each in members} == model.members
        sent = Counter((line.role, line.sid) for line in model.standing)
        for each in members:
            role = each["role"]
            assert each["owner"] == (role == model.claims[0][0])
            assert each["messageCount"] == sent[role, each["sid"]]
            if model.read[role] is not None:
                assert each["unread"] == len(model.mail(role, model.read[role]))

    def teardown(self):
        for caller in reversed(CALLERS):
            self.look(caller)


def explore(world, monkeypatch, *, start, examples):
    """Returns a count of what the runs reached. `start` is the seed."""
    set_hypothesis_home_dir(world.home)  # Its caches would go in the working directory.
    world.start_daemon()
    monkeypatch.setenv("PARLEY_DAEMON", "require")
    daemon = Router(Store(str(world.store)))
    monkeypatch.setenv("PARLEY_DAEMON", "never")
    routers = {"daemon": daemon, "lasting": Router(Store(str(world.store)))}
    names, reached = itertools.count(), Counter()

    def router(caller):
        return routers.get(caller) or Router(Store(str(world.store)))

    @seed(start)
    def machine():
        return Channel(Local(world, name=f"c{next(names)}"), router, reached)

    options = settings(
        max_examples=examples,
        stateful_step_count=50,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking 50 steps on real files takes minutes.
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with closing(daemon):
        run_state_machine_as_test(machine, settings=options)
    return reached


@pytest.mark.slow
def test_the_store_agrees_with_the_model(world, monkeypatch):
    reached = explore(world, monkeypatch, start=0, examples=30)
    wanted = [*(("send", caller) for caller in CALLERS), ("send", "saves"), ("drop", "indexed")]
    assert [each for each in [*wanted, "repeat", "restore"] if not reached[each]] == []


@pytest.mark.faults
def test_the_store_agrees_with_the_model_for_longer(world, monkeypatch):
    """To search further, set MODEL_SEED and MODEL_EXAMPLES."""
    start, examples = os.environ.get("MODEL_SEED", 1), os.environ.get("MODEL_EXAMPLES", 300)
    reached = explore(world, monkeypatch, start=int(start), examples=int(examples))
    operations = ("join", "leave", "members_remove", "send", "drop", "recv", "prune")
    wanted = itertools.product(operations, [*CALLERS, "indexed"])
    assert [each for each in wanted if not reached[each]] == []
