"""A worktree's own Python environment, so that its set-up installs nothing into the user's.

Before a set-up we make a virtual environment beside the worktree, which sees the user's packages
and tools. A `.venv` that the set-up makes in the worktree goes before it. Checks and agents reach
that one through scripts of ours, so that a program which a worker adds to it is not on PATH.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from parley_client.repo import environments, runner
from parley_client.repo.git import git
from parley_client.repo.worktrees import own_directory

_FOREIGN = Path(__file__).with_name("foreign")
# Starting an interpreter, on a busy machine.
_TIMEOUT = 120
# These would send an install elsewhere.
_REDIRECTING = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "UV_SYSTEM_PYTHON")


class ForSetUp:
    """Call `make`, `adapt` each command's environment, and then call `finish`."""

    def __init__(self, checkout: Path, worktree: Path) -> None:
        self._worktree, self._own = worktree, own_directory(worktree)
        active = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
        self._theirs = [str(checkout), sys.prefix, *active]
        self._venv = worktree / ".venv"
        # One that came with the tree could stand in for any program.
        self._may_use_venv = not (self._venv.exists() and git(worktree, "ls-files", "--", ".venv"))

    async def make(self, records: Path) -> None:
        env = environments.for_command(self._own)
        del env["PYTHONPYCACHEPREFIX"]  # It would have the standard library compiled anew.
        for name in ("python", "guard", "tools"):
            shutil.rmtree(self._own / name, ignore_errors=True)
        guard = self._own / "guard"
        guard.mkdir(parents=True)
        shutil.copyfile(_FOREIGN / "guard.py", guard / "sitecustomize.py")
        if uv := shutil.which("uv"):
            _forward(guard / "uv", sys.executable, "-IS", str(guard / "sitecustomize.py"), uv)
        if python := shutil.which("python3") or shutil.which("python"):
            argv = [python, "-B", str(_FOREIGN / "make_environment.py"), str(self._own / "python")]
            done = await runner.run(
                argv, cwd=self._worktree, env=env, timeout=_TIMEOUT, records=records
            )
            if done.ok:
                self._theirs.append(os.fsdecode(done.stdout.splitlines()[-1]))
            else:  # The project may need no Python. If it does, the guard refuses pip.
                shutil.rmtree(self._own / "python", ignore_errors=True)

    def adapt(self, env: dict[str, str]) -> dict[str, str]:
        own, lending = self._own, self._own / "python"
        folders = [own / "guard", self._venv / "bin", lending / "bin"]
        if not self._may_use_venv:
            del folders[1]
        return {
            **{name: value for name, value in env.items() if name not in _REDIRECTING},
            **_project_environment(env),
            "PIP_USER": "0",
            "PATH": _before(folders, env.get("PATH", os.defpath)),
            "PYTHONPATH": _before([own / "guard"], env.get("PYTHONPATH", "")),
            "VIRTUAL_ENV": str(self._venv if self._has_venv() else lending),
            "SET_UP_OURS": f"{self._worktree}\n{own}",
            "SET_UP_LENDING": str(lending),
            "SET_UP_THEIRS": "\n".join(map(os.path.realpath, self._theirs)),
        }

    def finish(self) -> None:
        if self._has_venv():
            (self._own / "tools").mkdir()
            for program in (self._venv / "bin").iterdir():
                if os.access(program, os.X_OK) and program.is_file():
                    _forward(self._own / "tools" / program.name, str(program))

    def _has_venv(self) -> bool:
        return self._may_use_venv and (self._venv / "pyvenv.cfg").is_file()


def variables(worktree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """What to lay over `env` so that a check or an agent uses what the set-up installed."""
    own = own_directory(worktree)
    choices = {own / "tools": worktree / ".venv", own / "python/bin": own / "python"}
    result = _project_environment(env)
    if (worktree / ".venv").is_symlink():  # `uv run` would install into the one that it borrows.
        result["UV_NO_SYNC"] = "1"
    if folders := [each for each in choices if each.is_dir()]:
        result["PATH"] = _before(folders, env.get("PATH", os.defpath))
        result["VIRTUAL_ENV"] = str(choices[folders[0]])
    return result


def holds_a_copy(worktree: Path) -> bool:
    """Whether the set-up installed the tree's code as `pip install .` does, and not as editable."""
    for home in (own_directory(worktree) / "python", worktree / ".venv"):
        for record in home.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                origin = json.loads(record.read_bytes())
                source = Path(unquote(origin["url"].removeprefix("file://")))
                is_editable = origin.get("dir_info", {}).get("editable")
                if source.is_relative_to(worktree.resolve()) and not is_editable:
                    return True
    return False


def _project_environment(env: Mapping[str, str]) -> dict[str, str]:
    """`uv sync` and `uv run` install into the one that this names."""
    name = "UV_PROJECT_ENVIRONMENT"
    return {name: ".venv"} if os.path.isabs(env.get(name, "")) else {}


def _before(folders: list[Path], path: str) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), path]))


def _forward(script: Path, *argv: str) -> None:
    script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'))
    script.chmod(0o755)
