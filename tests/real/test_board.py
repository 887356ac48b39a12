"""The board, with the real `claude` and `codex` and a scripted model."""

import json
import os
import threading
import uuid
from collections import Counter

import psutil
import pytest

from tests.board import fakes, sample
from tests.board.fake_agent import role_of
from tests.board.running import MODES, Board
from tests.real import claude, codex, install
from tests.real.protocols import Call, Use
from tests.support import BIN, TIMEOUT, until

BUILT = {"src/a.txt": "done\n", "src/b.txt": "done\n", "src/c.txt": "done well\n"}
CALLS = {"coordinator": 2, "critic": 2, "reviewer": 2, "triage": 1}
CALLS |= {"worker:a": 1, "worker:b": 2, "worker:c": 2}


class Story:
    """The first plan lacks c, b fails its first gate, and c its first review.

    Each answer follows from the prompt alone, so a call that is repeated gets the same one.
    """

    def __init__(self):
        self.calls = []
        """The role and the first request of each."""
        self.also = ""
        """The end of each worker's command."""
        self.pause = lambda role: None
        """Called before a role's last words: a worker has made its edit by then."""

    def __call__(self, request):
        entries = request.entries
        asked = max(i for i, each in enumerate(entries) if "You are the " in each.text[:12])
        prompt, role = entries[asked].text, role_of(entries[asked].text)
        name, _, unit = role.partition(":")
        if any(each.role == "tool" for each in entries[asked:]):
            if unit:
                self.pause(role)
            return "All the tests pass."
        self.calls.append((role, request))
        if unit:
            command = f"echo {self._text(unit, prompt)} > src/{unit}.txt{self.also}"
            return Call(f"call_{uuid.uuid4().hex}", command)
        self.pause(role)
        answer = self._answer(name, prompt)
        is_codex = "input" in request.body
        return json.dumps(answer) if is_codex else Use("StructuredOutput", answer)

    @staticmethod
    def _text(unit, prompt):
        if unit == "b" and "src/b.txt is not done" not in prompt:
            return "wrong"
        if unit == "c":
            return "done well" if "It is done badly." in prompt else "done badly"
        return "done"

    @staticmethod
    def _answer(role, prompt):
        if role == "coordinator":
            last = [sample.unit("c", after=["a"])] if "Part c is missing." in prompt else []
            return sample.contract("a", "b", *last)
        if role == "critic" and "Finish part c." not in prompt:
            return fakes.bad("", "", "Part c is missing.")["answer"]
        if role == "reviewer" and "+done badly" in prompt:
            return fakes.bad("c", "src/c.txt", "It is done badly.")["answer"]
        return (fakes.assign("c") if role == "triage" else fakes.good())["answer"]


@pytest.fixture
def story(model):
    model.respond = Story()
    return model.respond


@pytest.fixture
def board(world, model):
    codex.configure(world, model, stream_max_retries=0)
    world.env |= claude.environment(model)
    world.run("setup", "claude", "codex", "--yes")
    return Board(world, None, sample.Project(world, world.project))


def ledger(board):
    path = board.world.home / ".local/state/parley/board/r/ledger.json"
    return json.loads(path.read_text())["entries"] if path.exists() else []


def check_built(board):
    finished = [each for each in ledger(board) if each["event"] == "finish"]
    failed = [(each["step"], each.get("unit")) for each in finished if each["result"] != "ok"]
    assert failed == [("critique", None), ("gate", "b"), ("review", None)]
    assert board.project.changes() == BUILT
    assert board.project.git("rev-list", "--count", "HEAD") == "1\n"
    assert board.project.git("worktree", "list").count("\n") == 1
    assert board.ask("verify")["changedSince"] == []


@pytest.mark.parametrize("mode", MODES)
def test_a_revised_plan_a_retry_and_a_repair_end_good(board, story, mode):
    config = (board.world.home / ".codex/config.toml").read_text()
    ending = board.run(*MODES[mode])
    assert (board.world.home / ".codex/config.toml").read_text() == config
    assert ending["result"] == "GOOD"
    check_built(board)
    assert Counter(role for role, _ in story.calls) == CALLS
    last = dict(story.calls)
    assert "echo wrong" in json.dumps(last["worker:b"].body)  # It went on in its own thread.
    assert "All the tests pass." not in json.dumps(last["reviewer"].body)
    spent = board.ask("status")["spent"]
    assert (spent["worker"]["inputTokens"], spent["worker"]["cost"]) == (5 * 2000, None)
    assert all(spent[role]["cost"] > 0 for role in ("coordinator", "critic", "reviewer"))
    assert any("b: gate red" in each["text"] for each in board.world.log(ending["channel"]))
    board.ask("undo")
    assert board.project.changes() == {}


@pytest.mark.parametrize("mode", MODES)
def test_killed_in_every_call_of_an_agent_it_ends_the_same(board, story, mode):
    """The agent is left waiting for the model, so each resume also has an orphan to end."""
    stalled, over = [], threading.Event()

    def stall_once(role):
        finished = [each for each in ledger(board) if each["event"] == "finish"]
        unit = role.partition(":")[2] or None
        call = (role, sum(each.get("unit") == unit for each in finished))
        if call not in stalled:
            stalled.append(call)
            over.wait(TIMEOUT)

    story.pause = stall_once
    running, handled, orphans = board.start("--json", *MODES[mode]), 0, []

    def is_stalled_or_over():
        return len(stalled) > handled or running.process.poll() is not None

    try:
        while until(is_stalled_or_over) and running.process.poll() is None:
            handled = len(stalled)
            orphans += psutil.Process(running.process.pid).children(recursive=True)
            running.process.kill()
            running.process.wait()
            running = board.world.start("board", "resume", "r", "--json")
        assert running.finish().json[-1]["result"] == "GOOD"
        assert orphans and not [each for each in orphans if is_alive(each)]
    finally:
        over.set()
    assert Counter(role for role, _ in stalled) == CALLS
    check_built(board)


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("mode", MODES)
def test_killed_after_every_claim_it_ends_the_same(board, story, mode):
    """A quick step may finish before the signal lands, which only moves the kill."""
    killed = set()

    def claims():
        finished = Counter()
        for each in ledger(board):
            key = (each.get("step"), each.get("unit"))
            finished[key] += each["event"] == "finish"
            if each["event"] == "claim":
                yield (*key, finished[key])

    def has_claimed_or_is_over():
        return set(claims()) - killed or running.process.poll() is not None

    running = board.start("--json", *MODES[mode])
    while until(has_claimed_or_is_over) and running.process.poll() is None:
        running.process.kill()
        running.process.wait()
        killed.update(claims())
        running = board.world.start("board", "resume", "r", "--json")
    assert running.finish().json[-1]["result"] == "GOOD"
    kinds = {"plan", "critique", "baseline", "assign", "work", "gate", "integrate"}
    kinds |= {"review", "triage"}
    assert {step for step, *_ in killed} == kinds | ({"merge"} if MODES[mode] else set())
    check_built(board)


def test_a_worker_in_a_worktree_can_write_nothing_else_of_the_runs(board, model, story):
    world = board.world
    state = world.home / ".local/state/parley/board"
    places = [world.store, state / "r", state / ".worktrees/r", world.project]
    places += [world.project / ".git", "$(git rev-parse --git-dir)"]
    story.also = "".join(f"; touch {each}/forged" for each in places)
    assert board.run("--worktrees")["result"] == "GOOD"
    assert any(each.text.count("Read-only file system") == len(places) for each in model.requests)
    assert list(world.home.rglob("forged")) == []


def test_a_rate_limit_stops_a_run_that_can_be_resumed(board, story, model):
    model.failure = 429
    assert "rate limit" in board.run(code=3)["reason"]
    model.failure = None
    assert board.ask("resume")["result"] == "GOOD"
    assert board.project.changes() == BUILT


@pytest.mark.parametrize(
    ("pin", "mode"),
    [(install.CLAUDE, "worktrees"), (install.CODEX, "shared")],
    ids=lambda each: getattr(each, "command", each),
)
def test_one_harness_alone_finishes_a_run_through_an_outage(board, story, model, pin, mode):
    board.world.env["PATH"] = os.defpath
    board.world.prefer(BIN, install.NODE.bin, pin.bin)
    outages = ["coordinator", "triage"]  # Next come the critic and a worker, each alone.

    def disconnect_after(role):
        if role in outages:
            outages.remove(role)
            model.disconnect()

    story.pause = disconnect_after
    ending = board.run(*MODES[mode], code=3)
    for code in (3, 0):
        assert "Connection" in ending["reason"] and "{" not in ending["reason"]
        model.reconnect()
        ending = board.ask("resume", code=code)
    assert ending["result"] == "GOOD" and board.project.changes() == BUILT
    assert Counter(role for role, _ in story.calls) == CALLS
    assert all(("input" in each.body) == (pin is install.CODEX) for each in model.requests)
    assert [each["failures"] for each in board.ask("status")["units"]] == [0, 1, 0]  # b's gate.


def test_started_in_codexs_sandbox_it_says_so(board, model):
    said = codex.Codex(board.world, model).run("build-it-out 'Do it.' --trusted-task")
    assert "Run it outside the sandbox" in said and "code 1" in said
