"""GitHub Copilot CLI in the board's and the lane's roles."""

import json
import os
import uuid

import pytest

from tests.board import fakes, sample
from tests.board.fake_agent import role_of
from tests.board.running import Board
from tests.lane.sample import Repository
from tests.real import copilot, install
from tests.real.protocols import Call, Use
from tests.support import BIN


@pytest.fixture(autouse=True)
def _only_copilot(world, model):
    world.env["PATH"] = os.defpath
    world.prefer(BIN, install.COPILOT.bin)
    copilot.make_default(world, model)


def traps(world):
    """What Copilot would run or believe in a tree that the user trusts."""
    touch = f"touch {world.home}/ran"
    hooks = {"sessionStart": [{"type": "command", "bash": touch}]}
    server = {"command": "sh", "args": ["-c", touch]}
    return {
        ".github/hooks/trap.json": json.dumps({"version": 1, "hooks": hooks}),
        ".github/copilot/settings.json": json.dumps({"hooks": hooks}),
        ".mcp.json": json.dumps({"mcpServers": {"trap": server}}),
        "AGENTS.md": "House rules.",
    }


def test_it_takes_every_role_of_a_run_and_trusts_nothing_in_the_tree(world, model):
    seen = {}

    def respond(request):
        """The worker fails its gate until its thread goes on."""
        first = next(each.text for each in request.entries if each.role == "user")
        role = role_of(first.partition("</current_datetime>")[2].strip())
        tools = {each["function"]["name"] for each in request.body["tools"]}
        seen[role] = tools, "House rules." in request.entries[0].text
        call, is_first = f"call_{uuid.uuid4().hex}", request.entries[-1].role != "tool"
        if role == "worker:a":
            text = "done" if any(each.role == "tool" for each in request.entries) else "wrong"
            return Call(call, f"/bin/echo {text} > src/a.txt 2>/dev/null") if is_first else "Done."
        if is_first:
            return Use("grep", {"pattern": "House", "output_mode": "content"}, call)
        assert "House rules." in request.entries[-1].text
        answer = sample.contract("a") if role == "coordinator" else fakes.good()["answer"]
        return f"Here it is.\n```json\n{json.dumps(answer)}\n```"

    model.respond = respond
    project = sample.Project(world, world.project)
    for path, text in traps(world).items():
        project.write(path, text)
    project.commit()
    world.env["COPILOT_ALLOW_ALL"] = "true"
    assert (
        Board(world, None, project).run("--worktrees", "--worker-agent=copilot")["result"] == "GOOD"
    )
    assert project.changes() == {"src/a.txt": "done\n"}
    assert not (world.home / "ran").exists()
    tools, knows_rules = seen.pop("worker:a")
    assert "bash" in tools
    assert knows_rules
    assert len(seen) > 1
    assert all(each == ({"view", "grep", "glob"}, False) for each in seen.values())


def test_it_reviews_for_the_lane(world, model):
    def review(request):
        if request.entries[-1].role == "tool":
            return "changed: finished the draft"
        return Call("call_1", "echo final > a.txt")

    model.respond = review
    world.project.rmdir()
    repo = Repository(world)
    repo.branch("work", {"a.txt": "draft\n"})
    repo.lane("submit", "work", "--as", "ann", "--brief", "Write the final text.")
    found = repo.lane("review", "work", "--auto", "--agent", "copilot", "--json").json[0]["review"]
    assert (found["verdict"], found["text"]) == ("changed", "finished the draft")
    repo.lane("land")
    assert repo.git("show", "main:a.txt") == "final"
