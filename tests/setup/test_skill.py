"""The skill for the board. tests/real shows that the harnesses load it."""

import pytest

from tests.setup.helpers import SKILLS, save, set_up, snapshot

pytestmark = pytest.mark.in_process


def test_the_users_skills_stay_even_one_of_the_same_name(world):
    theirs = {SKILLS[0]: b"mine", ".codex/skills/build-it-out/SKILL.md": b"also mine"}
    for name, content in theirs.items():
        save(world, name, content)
    assert SKILLS[0] in set_up(world, "claude", "codex").notes["obstacle"]["note"]
    assert theirs.items() < snapshot(world).items() and SKILLS[1] in snapshot(world)
    set_up(world, "--remove")
    assert snapshot(world) == theirs


def test_both_harnesses_may_share_one_skills_directory(world):
    (world.home / ".claude/skills").mkdir(parents=True)
    (world.home / ".codex").mkdir()
    (world.home / ".codex/skills").symlink_to(world.home / ".claude/skills")
    assert "obstacle" not in set_up(world).notes
    assert (world.home / SKILLS[1]).exists()
    set_up(world, "--remove")
    assert snapshot(world) == {}
