"""Keeps a member's code out of Parley's own processes, which run outside its sandbox unasked.

A worktree's variables put its folders on PYTHONPATH, so that tests there import its code. Parley's
MCP server, hooks and pre-approved commands would inherit that, and load whatever module the member
put there. So PYTHONPATH names only a folder of ours, whose start-up module adds the worktree's
folders for every program but Parley.
"""

import os
import shutil
from functools import partial
from pathlib import Path

from parley_client.repo import preparation, python_environment, signals
from parley_client.repo.worktrees import own_directory
from parley_client.store.folder import Folder

_PATH = "python-path"

_STARTUP = """\
import os
import sys

here = os.path.dirname(__file__)
place = sys.path.index(here)
if os.path.basename((getattr(sys, "argv", None) or [""])[0]) in ("parley", "parleyd"):
    del sys.path[place]
    os.environ.pop("PYTHONPATH", None)
else:
    sys.path[place : place + 1] = {folders}

# Give way to the module of this name that ours has hidden, if there is one.
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = ours
"""


def variables(checkout: Path, worktree: Path) -> dict[str, str]:
    """What to lay over a member's environment.

    Finding its PYTHONPATH runs git and Python in the worktree, whose `.git` and `.venv` the member
    can rewrite. So that is done only once, before its first session.
    """
    own = Folder(str(own_directory(worktree)))
    if not own.has(_PATH):
        found = signals.run(partial(preparation.variables, checkout, worktree))
        own.replace(_PATH, os.fsencode(found.get("PYTHONPATH", "")), durably=True)
    result = python_environment.variables(worktree, os.environ)
    if (path := os.fsdecode(own.read(_PATH))) or "PYTHONPATH" in os.environ:
        result["PYTHONPATH"] = path
    return kept_apart(worktree, result)


def kept_apart(worktree: Path, variables: dict[str, str]) -> dict[str, str]:
    """A worktree's `variables`, changed so that they do not apply to Parley."""
    own, result = own_directory(worktree), dict(variables)
    folder = own / "apart"
    if path := variables.get("PYTHONPATH"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "sitecustomize.py").write_text(
            _STARTUP.format(folders=ascii(path.split(os.pathsep)))
        )
        result["PYTHONPATH"] = str(folder)
    # The project's own environment has a Parley too, which the member could edit.
    if (own / "tools/parley").exists() and (program := shutil.which("parley")):
        (folder / "bin").mkdir(parents=True, exist_ok=True)
        (folder / "bin/parley").unlink(missing_ok=True)
        (folder / "bin/parley").symlink_to(os.path.abspath(program))
        result["PATH"] = os.pathsep.join([str(folder / "bin"), variables["PATH"]])
    return result
