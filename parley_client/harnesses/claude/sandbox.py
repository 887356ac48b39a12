"""Claude Code's sandbox around a worker: whether it can work, its settings, and its leftovers."""

import functools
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
_TRIAL_TIMEOUT = 30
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
        subprocess.run(_TRIAL, capture_output=True, check=True, timeout=_TRIAL_TIMEOUT)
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


def remove_leftovers(directory: Path) -> None:
    """Claude Code removes its placeholders unless it is killed, but never its empty directories."""
    for path in [path for pattern in _PLACEHOLDERS for path in directory.glob(pattern)]:
        with suppress(OSError):
            found = path.lstat()
            if found.st_mode == stat.S_IFREG | 0o444 and not found.st_size:
                path.unlink()
    with suppress(OSError):
        (directory / ".claude/.cc-writes").rmdir()
        (directory / ".claude").rmdir()
