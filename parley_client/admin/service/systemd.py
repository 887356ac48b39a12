"""A systemd user service."""

import os
import subprocess
from collections.abc import Iterator

from parley_client.admin.service import process
from parley_client.admin.service.manager import (
    Manager,
    call,
    checked,
    environment,
    fill,
    succeeds,
    uid,
)
from parley_client.errors import ParleyError
from parley_client.harnesses.locations import located

_SYSTEMCTL = ("systemctl", "--user")


class Systemd(Manager):
    kind = "systemd"

    @property
    def path(self) -> str:
        return os.path.join(located("XDG_CONFIG_HOME", "~/.config"), "systemd", "user", self._unit)

    @property
    def _unit(self) -> str:
        return f"{self.name}.service"

    def definition(self) -> str:
        command = process.command(self.store, self.kind)
        if set(command[0]) & set("\"'\\"):  # systemd allows these only in arguments.
            command.insert(0, "/usr/bin/env")
        return fill(
            "parleyd.service",
            NAME=self.name,
            COMMAND=" ".join(map(_quoted, command)),
            ENVIRONMENT=" ".join(_quoted(f"{k}={v}") for k, v in environment().items()),
        )

    def is_reachable(self) -> bool:
        return succeeds(*_SYSTEMCTL, "show", "--property=Version")

    def enable(self) -> None:
        # By path, which also links the file if the manager has another XDG_CONFIG_HOME.
        call(*_SYSTEMCTL, "enable", self.path)

    def disable(self) -> None:
        succeeds(*_SYSTEMCTL, "reset-failed", self._unit)
        self._order("disable")

    def uninstall(self) -> None:
        super().uninstall()
        succeeds(*_SYSTEMCTL, "daemon-reload")

    def start(self) -> None:
        succeeds(*_SYSTEMCTL, "reset-failed", self._unit)  # Or it may refuse: too many starts.
        self._order("start")

    def stop(self) -> None:
        self._order("stop")

    def _order(self, verb: str) -> None:
        # If the file was only linked, the user's `systemctl disable` has made the manager lose it.
        if not succeeds(*_SYSTEMCTL, "cat", self._unit):
            call(*_SYSTEMCTL, "link", self.path)
        call(*_SYSTEMCTL, verb, self._unit)

    def logs(self, limit: int, *, follow: bool) -> Iterator[str]:
        # Not --user, which finds nothing unless the journal is persistent. And not --user-unit,
        # which misses the last words of a process that is gone before they are filed.
        command = ["journalctl", "--quiet", "--no-pager", f"--lines={limit or 'all'}"]
        if follow:
            command.append("--follow")
        own = f"_UID={uid()}"
        command += [own, f"SYSLOG_IDENTIFIER={self.name}", "+", own, f"USER_UNIT={self._unit}"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace"
        ) as journal:
            try:
                yield from journal.stdout or ()
                if journal.wait():
                    raise ParleyError("service_failed", "The journal cannot be read.")
            finally:
                journal.terminate()


def _quoted(word: str) -> str:
    escaped = checked(word).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'
