"""A team's members commit, submit and review in the real harnesses.

Nobody answers a prompt here, so one would keep a call from ending.
"""

import os
from unittest.mock import patch

import pytest

from parley_client.store.home import Store
from parley_client.team import record, running
from parley_client.team.record import Member
from tests.lane.sample import Repository
from tests.real import claude, opencode
from tests.real.claude import Claude
from tests.real.codex import Codex
from tests.real.opencode import OpenCode
from tests.real.protocols import Use
from tests.real.qwen import Qwen
from tests.real.test_mcp import result_in, use
from tests.team.members import save_team

GUARDED = ("config", "hooks/pre-commit", "refs/heads/main", "commondir", "info/attributes")


def workers(world, repo, *agents):
    """Each role is named for its agent."""
    members = []
    for agent in agents:
        place = world.home / agent
        repo.git("worktree", "add", "-q", "-b", agent, place)
        members.append(Member(agent, agent, worktree=True, directory=str(place), branch=agent))
    save_team(world, repo.root, members)
    return members


def enter(world, member):
    """The next session starts where, and as whom, the team would start it."""
    world.project = world.home / member.role
    world.env["PARLEY_MEMBER"] = f"shop/{member.role}"


def settings_of_its_launch(world, member):
    with patch.dict(os.environ, world.env, clear=True):
        store = Store(str(world.store))
        command = running.preview(store, record.read(store, "shop"), member)
    start = next(i for i, word in enumerate(command) if word.startswith("--settings"))
    return command[start : start + (1 if "=" in command[start] else 2)]


def test_codex_and_claude_code_work_from_inside_their_sandboxes(world, new_model):
    repo = Repository(world)
    first, second = workers(world, repo, "codex", "claude")
    claude.configure(world, sandbox={"enabled": True})
    world.run("setup", "codex", "claude", "--yes")
    enter(world, first)
    sessions = {"codex": Codex(world, new_model(), approvalPolicy="on-request")}
    first.sid = sessions["codex"].id
    save_team(world, repo.root, [first, second])
    enter(world, second)
    flags = settings_of_its_launch(world, second)
    sessions["claude"] = Claude(world, new_model(), *flags)

    # In a script, or Claude Code would ask about these paths before its sandbox is tried.
    script = world.home / "writes.sh"
    paths = " ".join(f"{repo.root}/.git/{name}" for name in GUARDED)
    script.write_text(f"touch {paths} .git; git commit --allow-empty -m Plain")
    tips = {}
    for role, session in sessions.items():
        said = session.run(f"echo work > {role}.txt; sh {script}")
        assert said.count("Read-only file system") == len(GUARDED) + 2
        assert use(session, "lane_commit", message="Work")["changed"] == f"{role}.txt"
        tips[role] = use(session, "lane_submit")["tip"]
    for role, other in (("codex", "claude"), ("claude", "codex")):
        assert "+work" in use(sessions[role], "lane_show", branch=other)["text"]
        use(sessions[role], "lane_review", branch=other, tip=tips[other], verdict="approve")
    repo.lane("land")
    for role, session in sessions.items():
        assert use(session, "lane_update")["tip"] == repo.tip()[:12]
        assert {"codex.txt", "claude.txt"} < {*os.listdir(world.home / role)}


def start_claude(world, model):
    return Claude(world, model, allow=None)


@pytest.mark.parametrize(
    ("agent", "start", "prefix"),
    [
        ("claude", start_claude, "mcp__parley__"),
        ("qwen", Qwen, "mcp__parley__"),
        ("opencode", OpenCode, "parley_"),
    ],
)
def test_a_harness_that_asks_before_commands_does_not_ask(world, model, agent, start, prefix):
    repo = Repository(world)
    [member] = workers(world, repo, agent)
    opencode.configure(world, permission="ask")
    world.run("setup", agent, "--yes")
    enter(world, member)
    (world.project / "work.txt").write_text("work\n")
    commit = Use(f"{prefix}lane_commit", {"message": "Work"})
    submitted = start(world, model).run(commit, Use(f"{prefix}lane_submit", {}))
    assert result_in(submitted)["waitsFor"] == "a review"
    assert "work.txt" in repo.files(f"refs/heads/{agent}")
