"""The board and the lane's review, with the real Pi or OpenCode as the only agent."""

import json
import os
import uuid

import pytest

from tests.board import fakes, sample
from tests.board.fake_agent import role_of
from tests.board.running import Board
from tests.lane.sample import Repository
from tests.real import install, opencode, pi
from tests.real.protocols import Call
from tests.support import BIN

AGENTS = {"pi": (install.PI, pi), "opencode": (install.OPENCODE, opencode)}


@pytest.fixture(params=AGENTS)
def name(request, world, model):
    pin, harness = AGENTS[request.param]
    world.env["PATH"] = os.defpath
    world.prefer(BIN, install.NODE.bin, pin.bin)
    harness.make_default(world, model)
    return request.param


def respond(request):
    """The worker fails its gate until its thread goes on. Answers come among words."""
    if request.entries[-1].role == "tool":
        return "All the tests pass."
    prompt = request.entries[-1].text
    if (role := role_of(prompt)) == "worker:a":
        is_resumed = any(each.role == "tool" for each in request.entries)
        text = "done" if is_resumed else "wrong"
        return Call(f"call_{uuid.uuid4().hex}", f"echo {text} > src/a.txt")
    answer = sample.contract("a") if role == "coordinator" else fakes.good()["answer"]
    return f"Here it is.\n```json\n{json.dumps(answer)}\n```"


def test_it_takes_every_role_of_a_run(world, model, name):
    model.respond = respond
    board = Board(world, None, sample.Project(world, world.project))
    flags = ("--worktrees", "--worker-agent", name, "--worker-model", "test/priced")
    assert board.run(*flags)["result"] == "GOOD"
    assert board.project.changes() == {"src/a.txt": "done\n"}
    spent = board.ask("status")["spent"]
    assert spent["worker"]["inputTokens"] == 4000
    assert spent["worker"]["cost"] == pytest.approx(0.0044)
    assert (spent["reviewer"]["inputTokens"], spent["reviewer"]["cost"]) == (1000, None)


def test_it_reviews_for_the_lane(world, model, name):
    def review(request):
        if request.entries[-1].role == "tool":
            return "changed: finished the draft"
        return Call("call_1", "echo final > a.txt")

    model.respond = review
    world.project.rmdir()
    repo = Repository(world)
    repo.branch("work", {"a.txt": "draft\n"})
    repo.lane("submit", "work", "--as", "ann", "--brief", "Write the final text.")
    found = repo.lane("review", "work", "--auto", "--agent", name, "--json").json[0]["review"]
    assert (found["verdict"], found["text"]) == ("changed", "finished the draft")
    repo.lane("land")
    assert repo.git("show", "main:a.txt") == "final"
