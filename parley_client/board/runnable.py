"""What can run in a project on this machine: its named checks, its set-up, and what is on PATH."""

import os
import re
import shutil
from pathlib import Path

import attrs

from parley_client.board.schemas import quoted
from parley_client.board.settings import Settings
from parley_client.repo.commands import Command
from parley_client.repo.project_file import FILE, ProjectFile
from parley_client.text.lists import named

CHECK = "check:"

# Those that a planner would reach for without looking.
_PYTHON = ("python", "python3")  # Every set-up is given an environment that has both.
_NODE = ("node", "npm", "pnpm", "yarn", "bun", "deno", "tsc")
_OTHERS = (
    *("pytest", "uv", "poetry", "tox", "ruff", "mypy"),
    *("cargo", "go", "make", "cmake", "just", "java", "mvn", "gradle", "dotnet", "ruby", "php"),
)
_USUAL = _PYTHON + _OTHERS + _NODE
_NODE_INSTALL = re.compile(r"(npm|pnpm|yarn|bun)( ci| i| install)?( --[\w=-]+)*")
# For a missing program, commands that do the same.
_INSTEAD = {
    "python": ("python3",),
    "python3": ("python",),
    "node": ("nodejs",),
    "make": ("gmake",),
    "pytest": ("python3 -m pytest", "python -m pytest"),
}
_INSTALLED_IN = (".venv/bin", "venv/bin", "node_modules/.bin", ".")


def check_name(text: str) -> str | None:
    """The NAME of a contract's `check:NAME`, or None for any other command."""
    text = text.strip()
    return text[len(CHECK) :] if text.lower().startswith(CHECK) else None


@attrs.frozen
class Runnable:
    project: Path
    project_file: ProjectFile
    worktrees: bool
    setup: list[Command]
    """What runs in each worktree. Without worktrees, nothing does."""

    @staticmethod
    def of(project: Path, project_file: ProjectFile, settings: Settings) -> "Runnable":
        flag = settings.worktree_setup
        setup = [Command.of(flag)] if flag else project_file.setup
        return Runnable(
            project, project_file, settings.worktrees, setup if settings.worktrees else []
        )

    @property
    def copied(self) -> list[str]:
        return self.project_file.copy if self.worktrees else []

    def usual_programs(self) -> tuple[list[str], list[str]]:
        """Those that are on PATH, and those that are not."""
        present = [program for program in _USUAL if self._finds(Command(program), program)]
        return present, [program for program in _USUAL if program not in present]

    def problem(self, text: str) -> str | None:
        """Why a contract's well-formed command cannot start."""
        checks = self.project_file.checks
        if (name := check_name(text)) is None:
            return self._missing(Command.of(text))
        if name not in checks:
            known = f"it has {named(list(checks))}" if checks else "it has none"
            return f"the committed {FILE} has no check {quoted(name)}: {known}"
        why = self._missing(checks[name])
        return why and f"{CHECK}{name} in {FILE}: {why}"

    def _missing(self, command: Command) -> str | None:
        """A path is not judged, since a unit may write it."""
        words = command.words
        if (
            not words
            or "/" in words[0]
            or self._may_bring(words[0])
            or self._finds(command, words[0])
        ):
            return None
        program, here = words[0], self.project / command.directory
        others = [f"{place}/{program}" for place in _INSTALLED_IN]
        others = [path for path in others if shutil.which(here / path)]
        others += [it for it in _INSTEAD.get(program, ()) if self._finds(command, it.split()[0])]
        advice = f"use {quoted(others[0])}" if others else "install it, or use another"
        return f"the program {quoted(program)} is not on PATH: {advice}"

    def _may_bring(self, program: str) -> bool:
        """A set-up may install anything, unless it only installs a package's dependencies."""
        return any(
            program not in _OTHERS or not _NODE_INSTALL.fullmatch(each.text) for each in self.setup
        )

    def _finds(self, command: Command, program: str) -> bool:
        search = os.get_exec_path({**os.environ, **command.variables})
        here = self.project / command.directory  # An entry of PATH may be relative.
        return any(shutil.which(here / place / program) for place in search)
