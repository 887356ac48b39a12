"""A project with stand-in agents, and a tmux server of its own."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from parley_client import process_table
from tests.support import IMITATED_MAC, WINDOWS, until

# It notes how it was started, and leaves a process behind that only its variables give away.
AGENT = f"""#!/bin/sh
case "$1" in --version) echo 99.0.0; exit ;; esac
log=$(mktemp -d "$HOME/starts/XXXXXX")
printf '%s\\0' "$0" "$@" >"$log/argv"
env -0 >"$log/env"
pwd >"$log/cwd"
if [ -e "$HOME/crash" ]; then echo 'Its last words.'; exit 7; fi
("{sys.executable}" -Sc 'import os, time; os.setsid(); time.sleep(600)' >/dev/null 2>&1 &)
echo $$ >"$log/pid"
if mv "$HOME/errand" "$log/errand" 2>/dev/null; then . "$log/errand"; fi
exec sleep 600
"""
AGENTS = ("pi", "opencode")


def can_run():
    return not WINDOWS and bool(shutil.which("tmux"))


def _has_home(process, home):
    if IMITATED_MAC:  # It hides the variables of tmux and the shells, which the kernel still shows.
        with suppress(OSError), open(f"/proc/{process.pid}/environ", "rb") as file:
            return b"HOME=" + os.fsencode(home) in file.read().split(b"\0")
    return (process_table.environment(process) or {}).get("HOME") == str(home)


class Start:
    def __init__(self, log):
        def words(name):
            return os.fsdecode((log / name).read_bytes()).split("\0")[:-1]

        self.argv = words("argv")
        self.env = dict(each.split("=", 1) for each in words("env"))
        self.cwd = (log / "cwd").read_text().removesuffix("\n")
        self.pid = int((log / "pid").read_text())

    def is_running(self):
        process = process_table.find(self.pid)
        return bool(process and process_table.is_alive(process))


class Crew:
    def __init__(self, world, root):
        self.world, self.root = world, root
        self.programs = world.home / "agents"
        self.programs.mkdir()
        (world.home / "starts").mkdir()
        for name in AGENTS:
            (self.programs / name).write_text(AGENT)
            (self.programs / name).chmod(0o755)
        self._tmux = shutil.which("tmux")
        world.env["PATH"] = os.pathsep.join([str(self.programs), world.env["PATH"]])
        if self._tmux:
            (self.programs / "tmux").symlink_to(self._tmux)
        world.env["TMUX_TMPDIR"] = str(world.runtime)
        self._seen = set()

    def run(self, *arguments, code=0, **options):
        """In a process of its own, since it looks at how it was started."""
        return self.world.start("team", *arguments, **({"cwd": self.root} | options)).finish(code)

    def refusal(self, *arguments, **options):
        result = self.run(*arguments, "--json", code=1, **options)
        return json.loads(result.err.splitlines()[-1])

    def started(self, *arguments, **options):
        """The windows that the command starts."""
        printed = self.run(*arguments, "--yes", "--json", **options).json
        return [each["window"] for each in printed if each.get("kind") in ("started", "to_run")]

    def tmux(self, *arguments, env=None):
        variables = self.world.env | (env or {})
        done = subprocess.run([self._tmux, "-u", *arguments], env=variables, capture_output=True)
        return done.stdout.decode()

    def new_starts(self, count):
        """Waits for the next agents to run."""

        def fresh():
            logs = {
                file.parent for file in self.world.home.glob("starts/*/pid") if file.read_text()
            }
            return len(logs - self._seen) >= count and logs - self._seen

        logs = until(fresh, f"{count} agents")
        assert len(logs) == count
        self._seen |= logs
        return sorted(map(Start, logs), key=lambda start: start.cwd != str(self.root))

    def processes(self):
        """All that run with this world's HOME."""
        others = (each for each in psutil.process_iter() if each.pid != os.getpid())
        return [each for each in others if _has_home(each, self.world.home)]

    def hide_tmux(self):
        """PATH becomes a directory with only what the commands and the stand-ins need."""
        (self.programs / "tmux").unlink(missing_ok=True)
        for name in ("git", "sh", "env", "mktemp", "mv", "sleep", "true"):
            (self.programs / name).symlink_to(shutil.which(name))
        self.world.env["PATH"] = os.pathsep.join([str(self.programs), str(self.world.programs)])

    def cut_power(self):
        def is_off():
            processes = self.processes()
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            return not processes

        until(is_off, "the end of every process")


@contextmanager
def crew_in(world, root):
    crew = Crew(world, root)
    try:
        yield crew
    finally:
        crew.cut_power()
