"""Installs pinned harnesses and hook managers into a cache: `python -m tests.real.install`."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

# Not under /tmp, since the tests' homes are made here too, and Codex's sandbox can write /tmp.
CACHE = Path(os.environ.get("PARLEY_TEST_CACHE") or user_cache_path("parley-tests")).resolve()

_PLATFORM = f"{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"


class Pin(NamedTuple):
    command: str
    package: str
    version: str
    program: str
    """Relative to the package."""

    @property
    def directory(self):
        return CACHE / f"{self.command}-{self.version}"

    @property
    def bin(self):
        """A directory that holds just this command, for PATH."""
        return self.directory / "bin"


NODE = Pin("node", "node", "22.23.3", "bin/node")
CLAUDE = Pin("claude", f"@anthropic-ai/claude-code-{_PLATFORM}", "2.1.358", "claude")
CODEX = Pin("codex", "@openai/codex", "0.177.3", "bin/codex.js")
OLD_CODEX = CODEX._replace(version="0.147.0")
PI = Pin("pi", "@earendil-works/pi-coding-agent", "1.10.0", "../../.bin/pi")
OPENCODE = Pin("opencode", f"opencode-{_PLATFORM}", "1.19.5", "bin/opencode")
QWEN = Pin("qwen", "@qwen-code/qwen-code", "0.24.4", "../../.bin/qwen")
COPILOT = Pin("copilot", f"@github/copilot-{_PLATFORM}", "1.0.102", "copilot")

CURRENT = (NODE, CLAUDE, CODEX, PI, OPENCODE, QWEN, COPILOT)

HUSKY = Pin("husky", "husky", "9.1.7", "bin.js")
LEFTHOOK = Pin("lefthook", f"lefthook-{_PLATFORM}", "2.3.3", "bin/lefthook")
PRE_COMMIT = Pin("pre-commit", "pre-commit", "4.7.0", "bin/pre-commit")
HOOK_MANAGERS = (HUSKY, LEFTHOOK, PRE_COMMIT)


def install(pin):
    command = pin.bin / pin.command
    with open(f"{pin.directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if command.exists():  # It is linked last, so an interrupted install starts again.
            return
        print(f"Installing {pin.package} {pin.version} in {pin.directory}", flush=True)
        shutil.rmtree(pin.directory, ignore_errors=True)
        pin.bin.mkdir(parents=True)
        program = (_from_pypi if pin is PRE_COMMIT else _from_npm)(pin)
        command.symlink_to(os.path.relpath(program.resolve(strict=True), pin.bin))


def _from_npm(pin):
    options = ["--no-audit", "--no-fund", "--prefer-offline", "--loglevel=error"]
    if pin is not NODE:  # Node's script is what fetches its binary.
        options.append("--ignore-scripts")
    npm = ["npm", "install", "--prefix", pin.directory, *options]
    subprocess.run([*npm, f"{pin.package}@{pin.version}"], check=True)
    return pin.directory / "node_modules" / pin.package / pin.program


def _from_pypi(pin):
    venv = pin.directory / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, f"{pin.package}=={pin.version}"], check=True)
    return venv / pin.program


if __name__ == "__main__":
    CACHE.mkdir(parents=True, exist_ok=True)
    for each in (*CURRENT, OLD_CODEX, *HOOK_MANAGERS):
        install(each)
