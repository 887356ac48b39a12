"""`codex queue`, for a session that runs outside the shared server. It polls for such messages."""

import os
import shutil
import subprocess

from parley_client.harnesses.codex.home import own_home
from parley_client.harnesses.interfaces import Unreachable
from parley_client.harnesses.table import BY_NAME

_OFF_SERVER = "its Codex session is not on the shared app-server"
# `--remote` starts no server, and older versions never start one by themselves.
_FIX = "with `codex app-server --listen unix://` running, use `codex --remote unix:// resume`"


def check(home: str, timeout: float) -> None:
    """Return if `add` can work."""
    # Not `queue --help`: a version without the command takes the word for a prompt, and exits 0.
    if _run(home, timeout, "help", "queue").returncode:
        raise Unreachable(f"{_OFF_SERVER}, and this `codex` has no `queue` command; {_FIX}")


def add(home: str, thread: str, text: str, timeout: float) -> None:
    result = _run(home, timeout, "queue", f"--thread={thread}", f"--message={text}")
    if result.returncode == 2:  # A usage error.
        check(home, 1.0)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2] or f"exit {result.returncode}"
        raise Unreachable(f"`codex queue` failed: {reason!r:.200}")


def _run(home: str, timeout: float, *arguments: str) -> subprocess.CompletedProcess[str]:
    # A home holds settings that run programs, so one named by the store is never passed on.
    if home != own_home():
        raise Unreachable(f"{_OFF_SERVER}, and has another CODEX_HOME than this process; {_FIX}")
    if not os.access(home, os.W_OK):
        raise PermissionError(f"cannot write to {home}")
    program = shutil.which(BY_NAME["codex"].program)
    if program is None or not os.path.isabs(program):
        raise Unreachable(f"{_OFF_SERVER}, and `codex` is not on this process's PATH; {_FIX}")
    try:
        return subprocess.run(
            [program, *arguments],
            cwd=home,  # Away from any workspace, whose settings an agent may have written.
            env=os.environ | {"CODEX_HOME": own_home()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired as error:
        raise Unreachable("`codex queue` timed out") from error
