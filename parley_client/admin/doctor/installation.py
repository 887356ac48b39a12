"""The checks of the programs: `parley` itself, and each harness."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from parley_client.admin import setup
from parley_client.admin.doctor.finding import BROKEN, OK, WARNING, Finding
from parley_client.errors import ParleyError
from parley_client.harnesses.configuring import COMMANDS, TOOLS, setup_of
from parley_client.harnesses.table import BY_NAME
from parley_client.store.home import Store

_VERSION_TIMEOUT = 30  # A first start of a Node program on a busy machine.


def command() -> Iterator[Finding]:
    try:
        ours, found = setup.command(), shutil.which("parley")
    except ParleyError as error:
        yield Finding("path", WARNING, "The `parley` command is not installed.", error.message)
        return
    if found is None or os.path.abspath(found) != ours:
        yield Finding(
            "path",
            WARNING,
            f"Agents run `parley` from PATH, which has {found or 'none'} instead of {ours}.",
            f'In your shell profile: export PATH={shlex.quote(os.path.dirname(ours))}:"$PATH"',
        )


def harnesses(store: Store) -> Iterator[Finding]:
    installed = [wake for wake in sorted(BY_NAME) if setup.is_installed(wake)]
    with ThreadPoolExecutor() as pool:
        versions = pool.map(_version, installed)
        for wake, version in zip(installed, versions, strict=True):
            yield from _harness(store, wake, version)


def _harness(store: Store, wake: str, version: str | None) -> Iterator[Finding]:
    name = f"{BY_NAME[wake].title} {version or '(version unknown)'}"
    program, oldest = BY_NAME[wake].program, setup_of(wake).OLDEST_TESTED
    if version is None and (path := shutil.which(program)):
        detail = f"{path} does not tell its version, so it may not start."
        yield Finding(wake, WARNING, detail, f"See what this says: {program} --version")
    if version and _numbers(version) < _numbers(oldest):
        yield Finding(wake, WARNING, f"{name} is older than any tested.", f"Install {oldest}+.")
    try:
        edits = setup.edits_for(store, wake)
    except ParleyError as error:
        yield Finding(wake, BROKEN, error.message, f"Correct that, then run: parley setup {wake}")
        return
    found = setup.obstacles_for(store, wake, edits)
    obstacles = [each for each in found if not each.only_with]
    no_way_left = {COMMANDS, TOOLS} <= {way for each in obstacles for way in each.refuses}
    for each in obstacles:
        status = BROKEN if no_way_left and each.refuses else WARNING
        yield Finding(wake, status, each.detail, each.fix)
    if behind := [each.path for each in edits if each.changes]:
        detail = f"{name}: set-up is missing or out of date in {' and '.join(behind)}."
        yield Finding(wake, WARNING, detail, f"parley setup {wake}")
    elif not obstacles:
        yield Finding(wake, OK, f"{name} is set up.")
    # A restricted profile or agent is usually meant to be so.
    for each in found:
        if each.only_with:
            yield Finding(wake, OK, f"Only with {each.only_with}: {each.detail}", each.fix)


def _version(wake: str) -> str | None:
    """None if the program does not tell, and empty if it cannot be asked here."""
    variables = (*setup_of(wake).STATE_VARIABLES, "TMPDIR")
    try:
        directory = tempfile.TemporaryDirectory()
    except OSError:  # A read-only sandbox.
        return ""
    try:
        with directory as scratch:
            answer = subprocess.run(
                [BY_NAME[wake].program, "--version"],
                env=os.environ | dict.fromkeys(variables, scratch),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_VERSION_TIMEOUT,
                check=True,
            )
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.search(rb"\d+\.\d+\.\d+", answer.stdout or answer.stderr)
    return found[0].decode() if found else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
