"""Makes a virtual environment that sees all that this Python has, and installs only into itself.

The argument is its directory. Prints this Python's prefix.
"""

from __future__ import annotations

import os
import shlex
import shutil
import site
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

# An environment that uv made has no pip to lend.
_PIP = """\
import importlib.util, os, subprocess, sys
if not importlib.util.find_spec("pip"):
    subprocess.run([sys.executable, "-m", "ensurepip"], stdout=subprocess.DEVNULL)
os.execv(sys.executable, [sys.executable, "-m", "pip", *sys.argv[1:]])
"""
_TOOL = """\
import sys
from importlib.metadata import EntryPoint
if __name__ == "__main__":
    sys.exit(EntryPoint("", {!r}, "").load()())
"""


def main(home: Path) -> None:
    venv.EnvBuilder(symlinks=True).create(home)
    (packages,) = {each.resolve() for each in home.glob("lib*/*/site-packages")}
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    # Those of an environment that lends in its turn are on the path too.
    lent = [each for each in sys.path if each in folders or each.endswith("-packages")]
    lines = [f"import site; site.addsitedir({each!a})\n" for each in lent]
    # Named to be read last, so that what the set-up installs comes first.
    (packages / "~lent.pth").write_text("".join(lines))
    # A tool's own script names the Python that it was installed with, and would not see ours.
    tools = {
        entry.name: _TOOL.format(entry.value)
        for each in reversed(list(metadata.distributions()))
        for entry in each.entry_points
        if entry.group == "console_scripts" and "/" not in entry.name and shutil.which(entry.name)
    }
    tools.update(dict.fromkeys(("pip", "pip3", f"pip3.{sys.version_info[1]}"), _PIP))
    # Both a shell and Python can read this line, and no path is too long for it.
    start = f"#!/bin/sh\n'''exec' {shlex.quote(str(home / 'bin/python'))} \"$0\" \"$@\"\n'''\n"
    for name, text in tools.items():
        script = home / "bin" / name
        if not os.path.lexists(script):
            script.write_bytes(os.fsencode(start + text))
            script.chmod(0o755)
    sys.stdout.write(f"\n{sys.prefix}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
