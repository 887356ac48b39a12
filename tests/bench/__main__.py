"""The benchmark: `tests/run --bench [PART...]`. Exits 1 if a figure misses its target."""

import os
import platform
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.support import AGENT_VARIABLES, REPOSITORY

PARTS = [
    "calls",
    "history",
    "churn",
    "search",
    "waking",
    "words",
    "waiting",
    "delivery",
    "senders",
    "daemon",
    "crowds",
    "team",
    "viewer",
    "repository",
    "board",
    "lane",
    "starting",
]


def install(directory):
    """Parley as a user has it: from a wheel, in its own environment, with bytecode compiled."""
    subprocess.run([sys.executable, "-m", "venv", directory], check=True)
    pip = [directory / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--compile", REPOSITORY], check=True)
    # Python 3.11 puts setuptools there, whose start-up hook would pad the baseline.
    subprocess.run([*pip, "uninstall", "--yes", "setuptools"], capture_output=True, check=False)
    return directory / "bin"


def main():
    chosen = sys.argv[1:] or PARTS
    if unknown := set(chosen) - set(PARTS):
        sys.exit(f"Unknown part {', '.join(unknown)}: choose from {', '.join(PARTS)}.")
    missed = False
    # The library also runs in this process, and must not meet the session of whoever started it.
    for name in [name for name in os.environ if name.startswith(AGENT_VARIABLES)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="parley-bench-") as scratch:
        programs = install(Path(scratch) / "venv")
        print(
            f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n"
        )
        print("| Figure | Measured | Target | Behind it |\n|---|---|---|---|", flush=True)
        for name in chosen:
            for figure in import_module(f"tests.bench.{name}").measure(
                Path(scratch) / name, programs
            ):
                missed |= figure.missed
                print(figure.row(), flush=True)
    sys.exit(missed)


main()
