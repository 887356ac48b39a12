"""Shows that the store's tests can fail: `tests/run --mutants [NAME...]`.

Each safeguard is removed in turn from a scratch copy of the source. The tests named for it must
pass before that and fail after it.
"""

import argparse
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tests.support import REPOSITORY

COMMANDS = ("parley", "parleyd")
POWER_CUT = "store/test_crashes.py::test_what_was_confirmed_survives_a_power_cut"


class Mutant(NamedTuple):
    file: str
    old: str
    new: str
    tests: list[str]


MUTANTS = {
    "lock": Mutant(
        "store/lock.py",
        "locked = system.try_lock(fd, shared)",
        "locked = True",
        ["store/test_races.py::test_a_send_waits_for_the_one_before_it"],
    ),
    "fsync": Mutant(
        "store/folder.py",
        "sync(fd)\n            return",
        "return",
        [POWER_CUT + "[send]"],
    ),
    "full-fsync": Mutant(
        "store/syncing.py",
        'hasattr(fcntl, "F_FULLFSYNC")',
        "False",
        [POWER_CUT + "_on_a_mac[send]"],
    ),
    "id-check": Mutant(
        "operations/sending.py",
        "earlier = files.transcript.with_id(role, id)",
        "earlier = None",
        [
            "store/test_model.py::test_the_store_agrees_with_the_model",
            "cli/test_sending.py::test_an_id_makes_a_repeat_harmless[direct]",
            "cli/test_sending.py::test_an_id_makes_a_repeat_harmless[daemon]",
        ],
    ),
    "directory-fsync": Mutant(
        "store/folder.py",
        "if not file.st_size:",
        "if False:",
        [POWER_CUT + "[first send]"],
    ),
    "drop-fsync": Mutant(
        "store/transcript.py",
        "write_at(fd, *overwrite)\n            sync(fd)",
        "write_at(fd, *overwrite)",
        [POWER_CUT + "[drop of the last]"],
    ),
    "journal-fsync": Mutant(
        "store/journal.py",
        "durably=True",
        "durably=False",
        ["store/test_crashes.py::test_a_power_cut_that_tears_a_drop"],
    ),
    "torn-tail": Mutant(
        "store/folder.py",
        'data = b"\\n" + line if torn else line',
        "data = line",
        ["store/test_damage.py::test_a_torn_roster_is_closed_off"],
    ),
    "index-seal": Mutant(
        "store/transcript.py",
        'if totals["seal"] == self._seal(totals["end"]):',
        "if True:",
        ["store/test_index.py::test_a_drop_by_the_dotnet_tool[5-False]"],
    ),
}


def make_copy(copy):
    """The tests start the commands that lie beside their Python, so the copy gets its own."""
    for name in ("parley_client", "parleyd", "tests"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / name, copy / name, ignore=ignore)
    shutil.copy(REPOSITORY / "pyproject.toml", copy)
    venv.create(copy / "venv", symlinks=True)
    packages = sysconfig.get_path("purelib", vars={"base": copy / "venv"})
    # A directory named here has its own .pth files ignored, and with them the installed source.
    Path(packages, "copy.pth").write_text(f"{copy}\n{sysconfig.get_path('purelib')}\n")
    for command in importlib.metadata.distribution("parleyd").entry_points:
        launcher = copy / "venv/bin" / command.name
        launcher.write_text(
            f"#!{copy}/venv/bin/python\nimport sys, {command.module}\n"
            f"sys.exit({command.module}.{command.attr}())\n"
        )
        launcher.chmod(0o700)


def run(copy, *command, **variables):
    env = {"HOME": str(copy / "home"), "PATH": os.defpath, **variables}
    program = copy / "venv/bin" / command[0]
    return subprocess.run(
        [program, *command[1:]], cwd=copy, env=env, text=True, capture_output=True
    )


def check_imports(copy):
    for command in COMMANDS:
        log = run(copy, command, "--version", PYTHONVERBOSE="1").stderr
        loaded = re.findall(r"# code object from '?(.*/(?:parley_client|parleyd)/.*)", log)
        if not loaded or any(not path.startswith(f"{copy}/") for path in loaded):
            sys.exit(f"{command} does not run the copy in {copy}. It loaded: {loaded}")


def outcomes(copy, tests):
    """For each test, why it failed, or None. Exits if one was skipped, missing or broken."""
    report = copy / "report.xml"
    report.unlink(missing_ok=True)
    options = f"--junitxml={report}", f"--basetemp={copy / 'tmp'}", "-p", "no:cacheprovider"
    result = run(copy, "python", "-m", "pytest", *options, *(f"tests/{test}" for test in tests))
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    if len(cases) != len(tests) or any(each.tag != "failure" for case in cases for each in case):
        sys.exit(f"These did not all run: {tests}\n{result.stdout}{result.stderr}")
    why = {case.get("name"): next((each.get("message") for each in case), None) for case in cases}
    return {test: why[test.partition("::")[2]] for test in tests}


def survivors(copy, name):
    mutant = MUTANTS[name]
    path = copy / "parley_client" / mutant.file
    source = path.read_text()
    if source.count(mutant.old) != 1:
        sys.exit(f"{name} no longer applies: {mutant.file} must hold {mutant.old!r} once.")
    path.write_text(source.replace(mutant.old, mutant.new))
    results = outcomes(copy, mutant.tests)
    path.write_text(source)
    for test, why in results.items():
        print(f"without {name}: {'red' if why else 'STILL GREEN'}: tests/{test}", flush=True)
        if why:
            print(f"    {why.splitlines()[0]:.96}")
    return [test for test, why in results.items() if not why]


def main():
    parser = argparse.ArgumentParser(prog="tests/run --mutants", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MUTANTS))
    names = parser.parse_args().names or list(MUTANTS)
    if unknown := set(names) - set(MUTANTS):
        parser.error(f"no such mutant: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory(prefix="mutants") as directory:
        copy = Path(directory).resolve()
        make_copy(copy)
        check_imports(copy)
        tests = list(dict.fromkeys(test for name in names for test in MUTANTS[name].tests))
        if failed := {test: why for test, why in outcomes(copy, tests).items() if why}:
            sys.exit(f"Red with nothing removed: {failed}")
        print(f"with nothing removed: green: {len(tests)} of {len(tests)}", flush=True)
        if missed := [name for name in names if survivors(copy, name)]:
            sys.exit(f"Not caught: {', '.join(missed)}")


if __name__ == "__main__":
    main()
