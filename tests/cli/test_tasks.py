"""Tasks through the commands, on both routes."""

import json
import shlex

import pytest

from parley_client import Channel
from tests.cli.helpers import refused, run

pytestmark = pytest.mark.in_process


@pytest.fixture
def team(routed):
    """Channel c, with the roles owner, lead, a and b."""
    for role in ("owner", "lead", "a", "b"):
        with Channel("c", role, home=routed.store) as channel:
            channel.join()
    return routed


def send(world, role, flags, text="Text"):
    return int(run(world, f"send c --as {role} {flags} -m {shlex.quote(text)}").out)


def error(world, role, flags):
    """Of a send that must store nothing."""
    before = (world.channels / "c.jsonl").read_bytes()
    found = world.refusal("send", "c", "--as", role, *flags.split(), "-m", "Text")
    assert (world.channels / "c.jsonl").read_bytes() == before
    return found


def states(world, flags=""):
    return {t["seq"]: (t["state"], t["holder"]) for t in run(world, f"tasks c --json {flags}").json}


def advised(world, result, lead):
    """Run the command that a note gives after `lead`."""
    line = next(each for each in result.err.splitlines() if lead in each)
    return run(world, line.partition(f"{lead} parley ")[2])


def test_a_task_for_one_role(team):
    task = send(team, "lead", "--task --to a", "Write the \x1b parser\nin full")
    [row] = run(team, "tasks --json").json
    assert 0 <= row.pop("age") < 600
    assert row == {
        "channel": "c",
        "seq": task,
        "from": "lead",
        "holder": "a",
        "state": "claimed",
        "title": "Write the \x1b parser",
        "waitsFor": [],
    }
    head, line = run(team, "tasks c").out.splitlines()
    assert head.split()[:6] == ["channel", "seq", "from", "holder", "state", "age"]
    assert line.split()[:5] == ["c", "#1", "lead", "a", "claimed"]
    assert line.endswith(r"Write the \x1b parser")
    for flag in ("--ack", "--done"):
        refusal = error(team, "b", f"{flag} {task}")
        assert refusal["code"] == "task_held" and "held by a" in refusal["error"]

    send(team, "a", f"--ack {task}")
    run(team, "join c --as a --sid next --force --wake never")  # The role holds it.
    done = send(team, "a", f"--sid next --done {task}", "Written")
    report = team.recv("lead")[-1]
    assert (report["seq"], report["replyTo"], report["task"]["state"]) == (done, task, "done")
    assert states(team) == {}
    assert states(team, "--all") == {task: ("done", "a")}
    again = error(team, "a", f"--sid next --done {task}")
    assert again["code"] == "task_done" and "a finished it" in again["error"]


def test_the_first_recipient_to_acknowledge_holds_it(team):
    to_all, to_two = send(team, "lead", "--task --broadcast"), send(team, "lead", "--task --to a,b")
    assert states(team) == {to_all: ("open", None), to_two: ("open", None)}
    assert error(team, "owner", f"--ack {to_two}")["code"] == "not_own_task"
    assert error(team, "lead", f"--ack {to_all}")["code"] == "not_own_task"
    send(team, "b", f"--ack {to_all}")
    assert "held by b" in error(team, "a", f"--ack {to_all}")["error"]
    send(team, "a", f"--done {to_two}")  # Finishing claims it too.
    assert states(team, "--all") == {to_all: ("claimed", "b"), to_two: ("done", "a")}


def test_a_reader_is_told_how_to_claim_and_finish(team):
    task = send(team, "lead", "--task --broadcast")
    read = run(team, "recv c --as a --last-seen 0")
    assert "[task: open]" in read.out
    claimed = advised(team, read, "claim it:")
    assert "Leave task #1" in run(team, "recv c --as b --last-seen 0").err
    advised(team, claimed, "finished, run:")
    assert states(team, "--all") == {task: ("done", "a")}


def test_a_task_waits_for_all_that_it_comes_after(team):
    first, second = send(team, "lead", "--task --to a"), send(team, "lead", "--task --to a")
    after = f"--after {first} --after {second}"
    held = send(team, "lead", f"--task --to b {after}")
    offered = send(team, "lead", f"--task --broadcast --after {second}")
    assert states(team)[held] == ("waiting", "b")
    for line in ("recv c --as b --last-seen 0", "messages log c", f"messages show c {held}"):
        assert "[task: waiting for #1, #2, held by b]" in run(team, line).out
        [info] = [m["task"] for m in run(team, f"{line} --json").json if m["seq"] == held]
        assert (info["state"], info["waitsFor"]) == ("waiting", [first, second])
    for flags in (f"--ack {held}", f"--done {held}", f"--ack {offered}"):
        assert error(team, "b", flags)["code"] == "task_waiting"

    send(team, "a", f"--done {first}")
    assert team.recv("b", offered) == []
    send(team, "a", f"--done {second}")
    assert states(team) == {held: ("claimed", "b"), offered: ("open", None)}
    news = team.recv("b", offered)
    assert [(m["from"], m["task"]["event"], m["task"]["seq"]) for m in news] == [
        ("(parley)", "ready", held),
        ("(parley)", "ready", offered),
    ]
    assert "[task: claimed by b]" in run(team, f"messages show c {held}").out
    assert error(team, "b", f"--reply-to {news[0]['seq']}")["code"] == "bad_reply"
    assert f"--ack {offered}" in error(team, "b", f"--ack {news[1]['seq']}")["error"]
    late = send(team, "lead", f"--task --to b {after}")
    assert states(team)[late] == ("claimed", "b")


def test_mistakes_store_nothing(team):
    plain, task = send(team, "lead", "--to a"), send(team, "lead", "--task --to a")
    for flags, code in {
        f"--task --to b --after {plain}": "not_a_task",
        "--task --to b --after 99": "no_such_message",
        "--task --to b --after 0": "no_such_message",
        f"--done {plain}": "not_a_task",
        f"--to b --after {task}": "usage",
        "--task": "usage",
        f"--task --ack {task}": "usage",
        f"--task --done {task}": "usage",
        f"--done {task} --ack {task}": "usage",
        "--task --to b " + " ".join(f"--after {n}" for n in range(101)): "usage",
    }.items():
        assert error(team, "a", flags)["code"] == code, flags
    assert refused(team, f"tasks release c {plain}") == "not_a_task"


def test_repeats_store_nothing(team):
    steps = [
        ("lead", "--task --broadcast --id 1"),
        ("lead", "--task --to b --after 1 --id 2"),
        ("a", "--ack 1 --id 3"),
        ("a", "--done 1 --to owner --id 4"),
    ]
    seqs = [send(team, *step) for step in steps]
    released = run(team, "tasks release c 2 --id 5").out
    log = team.log()
    assert log[3]["to"] == ["owner", "lead"]
    assert [send(team, *step) for step in steps] == seqs
    assert run(team, "tasks release c 2 --id 5").out == released
    assert team.log() == log
    for role, flags in [
        ("lead", "--broadcast --id 1"),
        ("lead", "--task --to b --id 2"),
        ("a", "--reply-to 1 --id 4"),
    ]:
        assert error(team, role, flags)["code"] == "id_conflict"
    assert refused(team, "tasks release c 1 --id 5") == "id_conflict"


def test_release_opens_a_task_to_anyone(team):
    task = send(team, "lead", "--task --to a")
    assert refused(team, f"tasks release c {task} --as b") == "not_own_task"
    for flags, role in [
        ("--as a", "a"),
        ("--as lead", "lead"),
        ("--as owner", "owner"),
        ("", "human"),
    ]:
        seq = int(run(team, f"tasks {flags} release c {task}").out)
        [told] = team.recv("b", seq - 1)
        assert (told["from"], told["task"]["state"], "quiet" in told) == (role, "open", False)
        assert refused(team, f"tasks release c {task}") == "task_open"
        send(team, "a", f"--ack {task}")
    send(team, "a", f"--done {task}")
    run(team, f"tasks release c {task} --as a")
    send(team, "b", f"--ack {task}")
    assert states(team) == states(team, "--all") == {task: ("claimed", "b")}
    assert refused(team, f"tasks release c {task} --sid stranger") == "usage"


def test_a_released_task_still_waits(team):
    first = send(team, "lead", "--task --to a")
    second = send(team, "lead", f"--task --to b --after {first}")
    run(team, f"tasks release c {second}")
    assert states(team)[second] == ("waiting", None)
    send(team, "a", f"--done {first}")
    assert team.recv("owner")[-1]["task"]["state"] == "open"


def test_a_task_waits_again_for_one_that_is_reopened(team):
    first, second, third = (send(team, "lead", "--task --to a") for _ in range(3))
    send(team, "a", f"--done {first}")
    last = send(team, "lead", f"--task --to b --after {first} --after {second} --after {third}")
    send(team, "a", f"--done {second}")
    for seq in (first, second):
        run(team, f"tasks release c {seq}")
    send(team, "a", f"--done {third}")
    assert "waits for #1, #2" in error(team, "b", f"--ack {last}")["error"]
    for seq in (first, second):
        send(team, "a", f"--done {seq}")
    assert states(team) == {last: ("claimed", "b")}
    run(team, f"tasks release c {first}")
    assert states(team)[last] == ("claimed", "b")


def test_a_sender_is_not_advised_to_claim_its_own_task(team):
    run(team, f"tasks release c {send(team, 'lead', '--task --to a')} --as a")
    read = run(team, "recv c --as lead --last-seen 0")
    assert "is released" in read.out and "--ack" not in read.err


def test_the_person_hears_of_their_task_though_they_get_no_broadcasts(team):
    task = send(team, "human", "--task --to a")
    released = int(run(team, f"tasks release c {task} --as a").out)
    done = [send(team, "b", f"--done {task} --broadcast --id k") for _ in range(2)]
    for role in ("human", "lead"):
        heard = run(team, f"recv c --as {role} --last-seen {task} --json").json
        assert [each["seq"] for each in heard] == [released, done[0]] == [released, done[1]]


def test_dropping_a_task_tells_its_holder_and_those_who_wait(team):
    first = send(team, "lead", "--task --to a", "A secret")
    second = send(team, "owner", f"--task --to b --after {first}")
    for _ in range(2):
        team.call("drop", "c", "--as", "lead", "--seq", first, "--yes", code=None)
    [to_holder], [to_sender] = team.recv("a"), team.recv("owner")
    assert "#1 is withdrawn" in to_holder["text"]
    assert "#1 is withdrawn" in to_sender["text"] and "#2" in to_sender["text"]
    assert error(team, "a", f"--ack {to_holder['seq']}")["code"] == "bad_ack"
    assert error(team, "a", f"--done {first}")["code"] == "no_such_message"
    assert states(team, "--all") == {second: ("waiting", "b")}
    assert "secret" not in (team.channels / "c.jsonl").read_text()
    run(team, f"tasks release c {second} --as owner")
    assert states(team) == {second: ("open", None)}


def test_dropping_a_claim_or_an_end_takes_only_its_words(team):
    task = send(team, "lead", "--task --broadcast")
    for flag, state in (("--ack", "claimed"), ("--done", "done")):
        send(team, "a", f"{flag} {task}", "x")
        assert run(team, "drop c --as a --yes --json").json[0]["task"] == task
        assert states(team, "--all") == {task: (state, "a")}
    assert team.recv("lead") == []


def test_the_records_are_plain_messages_to_the_dotnet_tool(team):
    send(team, "lead", "--task --to a")
    send(team, "lead", "--task --to b --after 1")
    send(team, "a", "--done 1")
    records = list(map(json.loads, (team.channels / "c.jsonl").read_text().splitlines()))
    assert [record["to"] for record in records] == [["a"], ["b"], ["lead"], ["b"]]
    assert all(record["text"] and record["sid"] for record in records)


def test_the_person_is_never_absent(team):
    notes = run(team, "send c --as a --to nobody,human -m Hello --json").notes
    assert notes["not_a_member"]["role"] == "nobody"


def test_both_commands_parse(world):
    world.join("a", channel="release")
    world.send("a", "b", "Work", "--task", channel="release")
    assert len(run(world, "tasks --json -- release").json) == 1
    assert "parley tasks release" in run(world, "tasks --help").out
    assert "usage: parley tasks release" in run(world, "tasks release --help").out

    def completed(line):
        out = world.run("completion", "bash", f"--line={line}").out
        return [each.split("\t")[0] for each in out.splitlines()]

    world.join("a")
    assert completed("parley tasks ") == ["c", "release"]
    assert completed("parley tasks release c --i") == ["--id"]
