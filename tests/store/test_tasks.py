"""The task table follows from the transcript alone, whatever happens to caches and writers."""

import json
import os
import random
import shutil
from binascii import crc32
from contextlib import suppress

import pytest

from parley_client import ParleyError
from parley_client.operations import history, sending, tasks
from parley_client.store import records, task_log
from parley_client.store.channel import open_channel
from parley_client.store.lock import Lock
from parley_client.store.task_log import TaskLog
from tests.store.local import Local, line

NEW = {"event": "new"}
# Enough lines for the index to be saved, and so the table.
FILLER = line("Filler") * 70


def states(c, **options):
    listed = c.do(tasks.tasks_list, **options)["tasks"]
    return {task["seq"]: (task["state"], task["holder"]) for task in listed}


def send(c, role, **options):
    options = {"id": os.urandom(8).hex(), "text": "Text"} | options
    return c.do(sending.send, role=role, sid=role, **options)["seq"]


def ready(c):
    stored = map(records.decode, c.path.read_bytes().splitlines())
    events = [each["task"] for each in stored if each and "task" in each]
    return [event["of"] for event in events if event["event"] == "ready"]


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 10))]
)
def test_the_saved_table_is_the_one_that_a_replay_gives(c, world, seed):
    rng, made = random.Random(seed), [c.send("First", task=True)]
    for _ in range(150):
        who = rng.choice([c, Local(world)])  # One remembers the channel, and one does not.
        role, seq, last = rng.choice("ab"), rng.choice(made[-6:]), made[-1]
        with suppress(ParleyError):
            match rng.randrange(12):
                case 0 | 1:
                    made.append(send(who, role, broadcast=True, task=True))
                case 2 | 3:
                    made.append(send(who, role, to=["b"], task=True, after=[seq, last]))
                case 4:
                    send(who, role, ack=seq)
                case 5 | 6 | 7:
                    send(who, role, done=seq)
                case 8:
                    who.do(tasks.tasks_release, seq=seq, role="a", sid="a", id=os.urandom(8).hex())
                case 9:
                    who.drop(seq + rng.randrange(3))
                case 10:
                    c.append(FILLER)
                case 11:
                    rng.choice([*c.state.glob("*"), c.state / "none"]).unlink(missing_ok=True)
        replayed = states(Local(world), done_too=True)
        assert states(who) == {seq: row for seq, row in replayed.items() if row[0] != "done"}
    assert len(set(ready(c))) == len(ready(c))
    assert len(made) > 10


def test_only_new_lines_are_searched_even_after_a_drop(c, world, monkeypatch):
    first, second = c.send("One", task=True), c.send("Two", task=True)
    c.append(FILLER)
    assert list(states(Local(world))) == [first, second]
    c.drop(first)
    starts, replay = [], TaskLog._replay
    monkeypatch.setattr(TaskLog, "_replay", lambda *a: starts.append(a[2]) or replay(*a))
    third = c.send("Three", task=True)
    assert list(states(Local(world))) == [second, third]
    assert min(starts) == 72


@pytest.mark.parametrize("step", ["task", "ack", "done", "release", "drop"])
def test_a_long_rebuild_keeps_no_writer_out(c, world, monkeypatch, step):
    first = send(c, "a", broadcast=True, task=True)
    c.append(FILLER)
    is_held, replay = [], TaskLog._replay

    def watched(log, table, start, stop):
        if stop - start > 10:
            is_held.append(Lock(c.store.locks, c.lock.name).is_taken())
            Local(world).send("Gets in meanwhile.")
        replay(log, table, start, stop)

    if step == "release":
        send(c, "b", ack=first)
    shutil.rmtree(c.state)
    monkeypatch.setattr(task_log, "_FEW", 10)
    monkeypatch.setattr(TaskLog, "_replay", watched)
    c = Local(world)
    if step == "task":
        expected = {first: ("open", None), c.send("Next", task=True, after=[1]): ("waiting", "b")}
    elif step == "release":
        c.do(tasks.tasks_release, seq=first, role="a", sid="a", id="k")
        expected = {first: ("open", None)}
    elif step == "drop":
        c.drop(first)
        expected = {}
    else:
        send(c, "b", **{step: first})
        expected = {first: ("claimed", "b")} if step == "ack" else {}
    assert is_held == [False]
    assert states(c) == expected


def test_a_lost_race_does_not_make_a_process_forget_the_table(c, monkeypatch):
    task = c.send("Work", to="other", task=True)
    states(c)
    monkeypatch.setattr(TaskLog, "_load", None)
    for _ in range(2):
        with pytest.raises(ParleyError, match="held by other"):
            send(c, "b", ack=task)


def test_who_finished_a_task_is_found_without_reading_other_ends(c, monkeypatch):
    c.append(line("Work", task=NEW) * 19)
    c.append(
        b"".join(line("Done", "a", "b", task={"event": "done", "of": n}) for n in range(1, 20))
    )
    with open_channel(c.store, "c") as files:
        read, record_at = [], files.transcript.record_at
        monkeypatch.setattr(files.transcript, "record_at", lambda p: read.append(p) or record_at(p))
        assert (files.transcript.tasks.finisher(1), read) == ("b", [19])


def test_a_parley_that_knows_no_tasks_may_index_and_drop(c, world):
    """It leaves the saved table as it was."""
    first, second = c.send("One", task=True), c.send("Two", task=True)
    c.append(FILLER)
    states(Local(world))
    table = c.state / "c.tasks"
    before = table.read_bytes()
    c.append(line("Three", task=NEW) + FILLER)
    c.send("Saves the index.")
    assert table.read_bytes() == before
    assert list(states(Local(world))) == [first, second, 73]
    c.drop(first)
    table.write_bytes(before)
    with open_channel(Local(world).store, "c") as files:
        assert [task.seq for task in files.tasks()] == [second, 73]


@pytest.mark.parametrize(
    "next_call", ["tasks", "log", "send", "repeat", "tasks after another tool"]
)
@pytest.mark.parametrize("kept", [0, 0.5, 1, 1.5])
def test_a_writer_that_dies_after_done_neither_loses_nor_doubles_a_release(world, kept, next_call):
    """`kept` is how many of the two `ready` lines it had written."""
    c = Local(world, "a", "b")
    first = c.send("First", task=True)
    waiting = [c.send("Next", task=True, after=[first]) for _ in range(2)]
    send(c, "b", done=first, id="end")
    lines = c.path.read_bytes().splitlines(keepends=True)
    os.truncate(c.path, len(b"".join(lines[:4])) + int(kept * len(lines[4])))
    for _ in range(2):
        c = Local(world)
        if next_call == "log":
            c.log()
        elif next_call == "send":
            c.send("Unrelated")
        elif next_call == "repeat":
            assert send(c, "b", done=first, id="end") == 4
        else:
            c.append(b"\n" + line("From another tool") if "another" in next_call else b"")
            states(c)
        assert ready(c) == waiting
    assert states(c) == dict.fromkeys(waiting, ("claimed", "b"))


ODD = [None, True, -1, 1, 2, 10**30, 1.0, "new", "\ud800", [], [1, 1, None, [], 10**30], {"a": {}}]


def test_odd_task_keys_break_nothing(c):
    c.append(line("Plain") + line("Odd", task=NEW))
    first = c.send("Real", task=True)
    events = [*ODD, *({"event": value} for value in ODD)]
    for kind in ("new", "ready", "claim", "release"):
        events += ({"event": kind, "of": 2, key: v} for key in ("of", "waits", "more") for v in ODD)
    for number, event in enumerate(events):
        sender = ["a", None, "../\x1b"][number % 3]
        record = {"from": sender, "to": [[None], ["../x"], []][number % 5 % 3], "task": event}
        c.append(json.dumps(record).encode() + b"\n")
    c.append(b'{"task":{"event":"done","of":3},"from":"b"\n')  # Damaged.
    assert len(c.log()) == len(events) + 3
    found = states(c)
    assert found[first] == ("claimed", "b")
    assert {holder for _, holder in found.values()} <= {None, "a", "b"}
    for seq in found:
        with suppress(ParleyError):
            send(c, "b", done=seq)
    assert first not in states(c)


@pytest.mark.parametrize("column", range(8))
def test_a_forged_table_breaks_nothing(c, world, column):
    c.send("Real", task=True)
    c.append(FILLER)
    states(Local(world))
    table = c.state / "c.tasks"
    saved = table.read_bytes().partition(b" ")[2]
    for value in ODD:
        forged = json.loads(saved)
        forged["tasks"][column][0] = value
        body = json.dumps(forged).encode()
        table.write_bytes(b"%08x %b" % (crc32(body), body))
        assert set(states(Local(world)).values()) <= {
            ("claimed", each) for each in ("b", "new", None)
        }
    shutil.rmtree(c.state)
    assert states(c) == {1: ("claimed", "b")}


def test_an_event_that_straddles_two_reads_is_found(c):
    ahead = line("One", task=NEW).index(b'"task"')
    c.append(line("x" * ((1 << 18) - 3 - ahead - len(line("")))) + line("One", task=NEW))
    assert list(states(c)) == [2]


def test_parley_says_a_thing_once(c):
    with open_channel(c.store, "c", "write") as files:
        assert not files.has_told("key")
        assert [files.tell(["b"], "News", "key") for _ in range(2)] == [1, None]
        assert files.has_told("key")
    assert c.do(history.messages_show, seq=1)["from"] == "(parley)"
    with pytest.raises(ParleyError, match="Invalid role"):
        c.join("(parley)")
