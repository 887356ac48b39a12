"""A launchd user agent."""

import os
from html import escape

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

_UNLOAD_TIMEOUT = 30  # Longer than the agent's ExitTimeOut.


class Launchd(Manager):
    kind = "launchd"

    @property
    def path(self) -> str:
        return os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")

    @property
    def _target(self) -> str:
        return f"{_domain()}/{self.name}"

    def definition(self) -> str:
        command = process.command(self.store, self.kind)
        return fill(
            "parleyd.plist",
            NAME=self.name,
            COMMAND="\n    ".join(f"<string>{_text(word)}</string>" for word in command),
            ENVIRONMENT="\n    ".join(
                f"<key>{name}</key><string>{_text(value)}</string>"
                for name, value in environment().items()
            ),
            LOG=_text(process.log_path(self.store)),
        )

    def is_reachable(self) -> bool:
        return succeeds("launchctl", "print", _domain())

    def enable(self) -> None:
        call("launchctl", "enable", self._target)

    def disable(self) -> None:
        """Removing the file is enough, and `launchctl disable` would outlast it."""

    def start(self) -> None:
        process.open_log(self.store).close()  # So that it and its directory exist, and are private.
        if self._is_loaded():
            call("launchctl", "kickstart", self._target)
        else:
            call("launchctl", "bootstrap", _domain(), self.path)

    def stop(self) -> None:
        # It fails if nothing is loaded, and may return early: `bootstrap` is refused until then.
        succeeds("launchctl", "bootout", self._target)
        if not process.until(lambda: not self._is_loaded(), _UNLOAD_TIMEOUT):
            raise ParleyError("service_failed", f"launchd does not unload {self._target}.")

    def _is_loaded(self) -> bool:
        return succeeds("launchctl", "print", self._target)


def _domain() -> str:
    return f"gui/{uid()}"


def _text(value: str) -> str:
    return escape(checked(value), quote=False)
