"""Which session holds a role: ids that change, and harnesses inside harnesses."""

import sys

import pytest

from tests.support import BIN
from tests.wake.agents import Claude, Pi, Role, member

CLAUDE = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "cl"}
CODEX = {"CODEX_CI": "1", "CODEX_THREAD_ID": "cx"}
PI = {"PI_CODING_AGENT": "true", "PI_SESSION_ID": "pi"}
JOIN = ("join", "c", "--as", "b", "--json")


def test_roles_follow_a_cleared_session_with_their_positions(scene_without_bridge, world):
    a, agent = scene_without_bridge.a, Claude(world, "s1")
    b = agent.join("b")
    agent.join("x", channel="other")
    a.send("b")
    assert (agent.notice(), b.recv()) == ((1, "b", 1), [1])
    b.send("", broadcast=True)
    for sid in ("s2", "s1"):  # /clear, then a resume of the first in the same process.
        agent.clear(sid)
        seq = a.send("b")
        assert agent.notice() == (seq, "b", 1)
        assert [seat["role"] for seat in agent.run("whoami", "--json").json] == ["b", "x"]
        assert (member(world, "b")["sid"], member(world, "b")["unread"]) == (sid, 1)
        assert Role(world, "b", sid).recv() == [1, *range(3, seq + 1)]  # Not its own #2.


def test_a_role_does_not_follow_into_another_process(world):
    first, other = Claude(world, "s1"), Claude(world, "s2")
    first.join("b")
    first.end()
    assert "--force" in world.refusal(*JOIN, env=other.env)["error"]
    assert member(world, "b")["sid"] == "s1"


def test_a_reused_pid_proves_nothing(world):
    agent = Claude(world, "s1")
    agent.join("b")
    agent.edit_record(key=f"pid{agent.process.pid}-1", at=1.0)
    agent.clear("s2")
    assert agent.run("whoami", "--json").json == []


def test_a_borrowed_sid_is_not_renamed_by_a_clear(world):
    agent = Claude(world, "s1")
    agent.join("b", "--sid", "mine")
    agent.clear("s2")
    agent.run("whoami")
    assert member(world, "b")["sid"] == "mine"


def inside(world, outer, inner, *arguments):
    """The inner harness is a process that has the outer's variables and adds its own."""
    added = [f"{name}={value}" for name, value in inner.items()]
    # Not a shell, whose variables a Mac hides.
    start = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    harness = (sys.executable, "-S", "-c", start, "env", *added)
    return world.spawn(*harness, BIN / "parley", *arguments, env=outer).finish()


@pytest.mark.parametrize(
    ("outer", "inner", "seat"),
    [
        (CLAUDE, CODEX, ("codex", "cx")),
        (CODEX, CLAUDE, ("claude", "cl")),
        (PI, CLAUDE, ("claude", "cl")),
    ],
)
def test_the_inner_harness_is_chosen(world, outer, inner, seat):
    joined = inside(world, outer, inner, *JOIN)
    assert (joined.json[0]["wake"], joined.json[0]["sid"]) == seat
    assert "harness_guessed" not in joined.notes


def test_a_sandbox_marks_the_inner_harness(world):
    joined = world.run(*JOIN, env=CLAUDE | CODEX | {"SANDBOX_RUNTIME": "1"})
    assert joined.json[0]["wake"] == "claude"
    assert "harness_guessed" not in joined.notes


def test_a_guess_is_announced_and_can_be_overridden_for_good(world):
    both = CLAUDE | CODEX
    guessed = world.run(*JOIN, env=both)
    assert guessed.json[0]["wake"] == "codex"
    assert "--wake claude" in guessed.err
    chosen = world.run("join", "c", "--as", "d", "--wake", "claude", "--json", env=both)
    assert "harness_guessed" not in chosen.notes
    world.send("d", "b", "Hello.", env=both)
    assert world.recv("b", env=both)[0]["sid"] == "cl"


def test_join_states_wake_type_liveness_and_next_step(routed):
    live = Claude(routed, "s1").run("join", "c", "--as", "a").err.splitlines()
    assert live == [
        "Joined c as a.",
        "Wake type: claude.",
        "Endpoint: live.",
        "Catch up once: parley recv c --as a --last-seen 0 --max-bytes 8000",
        "Then carry on or end your turn: a notice will wake you. Do not use --wait.",
    ]
    dead = Pi(routed, "s2", started=False).run("join", "c", "--as", "b").err.splitlines()
    assert dead[1] == "Wake type: pi."
    assert dead[2].startswith("Endpoint: not live, as ") and "`parley setup pi`" in dead[2]
    never = routed.run("join", "c", "--as", "d", "--wake", "never").err
    assert "Wake type: never." in never and "Endpoint" not in never
    assert dead[-1].endswith(" --wait") and never.endswith(" --wait\n")
    listed = routed.run("members", "list", "c").out.splitlines()
    reach = [part for line in listed for part in line.split("  ·  ") if part.endswith("wakeable")]
    assert reach == ["wakeable", *["not wakeable"] * 2]
