"""Shorthand for the tests of `setup` and `doctor`."""

import json
import os
import shutil
import tomllib

import pytest

from tests.support import BIN

SETTINGS = ".claude/settings.json"
STATE = ".claude.json"
CONFIG = ".codex/config.toml"
RULES = ".codex/rules/parley.rules"
EXTENSION = ".pi/agent/extensions/parley.js"
PLUGIN = ".config/opencode/plugins/parley.js"
OPENCODE = ".config/opencode/opencode.json"
SKILLS = (
    ".claude/skills/parley-build-it-out/SKILL.md",
    ".codex/skills/parley-build-it-out/SKILL.md",
)
ALL = ("claude", "codex", "opencode", "pi")


def save(world, name, content):
    path = world.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(world, name):
    text = (world.home / name).read_text("utf-8-sig")
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)


def program(world, name, script):
    save(world, f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def snapshot(world):
    paths = (path for path in world.home.rglob("*") if path.is_file())
    return {str(path.relative_to(world.home)): path.read_bytes() for path in paths}


def set_up(world, *arguments, **options):
    return world.run("setup", "--yes", "--json", *arguments, **options)


def run_unprivileged(world, *arguments, code):
    """Root would write past a file's mode."""
    prefix = []
    if os.getuid() == 0:
        setpriv = shutil.which("setpriv") or pytest.skip("needs setpriv when run as root")
        prefix = [setpriv, "--bounding-set=-dac_override", "--inh-caps=-all"]
    return world.spawn(*prefix, BIN / "parley", *arguments, "--json").finish(code)
