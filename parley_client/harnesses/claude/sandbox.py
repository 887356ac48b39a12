"""Claude Code's sandbox around a worker: whether it can work, its settings, and its leftovers."""

import functools
import json
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from parley_client.harnesses.claude import settings
from parley_client.harnesses.configuring.layers import Reader, at, strings

# Claude Code starts wherever bubblewrap is installed, even if each command is then refused.
_TRIAL = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
_TIMEOUT = 30
# An administrator's settings outrank ours, and these values open the sandbox.
_OPENINGS = {"enabled": False, "allowUnsandboxedCommands": True, "filesystem.disabled": True}
# While a command runs, an empty read-only file stands at each of these names that was free.
_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".gitconfig", ".gitmodules"),
    *(".idea", ".vscode", ".mcp.json", ".ripgreprc", ".claude/*"),
)


@functools.cache  # What a run has announced must hold for each of its calls.
def can_confine() -> bool:
    policy = settings.managed(Reader())
    if any(policy.strings("sandbox", "excludedCommands")) or any(
        policy.get(bool, "sandbox", *key.split(".")).value is value
        for key, value in _OPENINGS.items()
    ):
        return False
    if sys.platform == "darwin":
        return shutil.which("sandbox-exec") is not None
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(_TRIAL, capture_output=True, check=True, timeout=_TIMEOUT)
        return shutil.which("socat") is not None
    return False


def around(directory: Path, guarded: Sequence[Path], own: dict[str, Any]) -> dict[str, Any]:
    """The `sandbox` setting. Of the user's `own` settings it keeps what they hide from commands."""
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": [], "strictAllowlist": True},
        "filesystem": {
            "denyWrite": [str(each) for each in (*_git_directories(directory), *guarded)],
            "denyRead": strings(at(own, "sandbox", "filesystem", "denyRead")),
            "allowRead": strings(at(own, "sandbox", "filesystem", "allowRead")),
        },
    }


def _git_directories(directory: Path) -> Iterator[Path]:
    """The sandbox would let a command commit, and in a linked worktree write the repository."""
    yield (marker := directory / ".git")
    with suppress(OSError, ValueError):
        own = (directory / marker.read_text().removeprefix("gitdir: ").rstrip("\n")).resolve()
        yield own
        yield (own / (own / "commondir").read_text().rstrip("\n")).resolve()


def variables(scratch: Path) -> dict[str, str]:
    return {
        "GIT_CONFIG_GLOBAL": str(_git_config(scratch)),
        # The sandbox leaves its files in each directory where a command starts.
        "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
    }


def _git_config(scratch: Path) -> Path:
    """The user's, but with a copy of their ignore file, to which Claude Code adds a line.

    The copy also hides the placeholders from the worker's `git status`.
    """
    personal = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    ignored = b""
    with suppress(OSError, subprocess.SubprocessError):
        asking = ("git", "config", "--global", "--includes", "--type=path", "core.excludesFile")
        chosen = subprocess.run(asking, capture_output=True, timeout=_TIMEOUT).stdout.rstrip(b"\n")
        ignored = Path(os.fsdecode(chosen) or personal / "ignore").read_bytes()
    hidden = "".join(f"\n/{name}" for name in _PLACEHOLDERS)
    (scratch / "ignore").write_bytes(ignored + f"{hidden}\n".encode())
    named = os.environ.get("GIT_CONFIG_GLOBAL")
    own = [named] if named else [personal / "config", Path.home() / ".gitconfig"]
    entries = [("[include] path", each) for each in own]
    entries.append(("[core] excludesFile", scratch / "ignore"))
    lines = (f"{key} = {json.dumps(str(path), ensure_ascii=False)}\n" for key, path in entries)
    (scratch / "gitconfig").write_bytes(os.fsencode("".join(lines)))
    return scratch / "gitconfig"


def remove_leftovers(directory: Path) -> None:
    """Claude Code removes its placeholders unless it is killed, but never its empty directories."""
    for path in [path for pattern in _PLACEHOLDERS for path in directory.glob(pattern)]:
        with suppress(OSError):
            found = path.lstat()
            is_placeholder = found.st_mode == stat.S_IFREG | 0o444 and not found.st_size
            if is_placeholder and path.resolve().is_relative_to(directory.resolve()):
                path.unlink()
    with suppress(OSError):
        (directory / ".claude/.cc-writes").rmdir()
        (directory / ".claude").rmdir()
