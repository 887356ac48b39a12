"""What the service managers share: one service per store, defined by one filled-in file."""

import os
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import resources

from parley_client.admin.service import process
from parley_client.errors import ParleyError
from parley_client.harnesses.configuring import files
from parley_client.harnesses.locations import located
from parley_client.harnesses.table import HOME_VARIABLES
from parley_client.store.home import Store

# A manager passes on nothing from the shell, and these say where settings and agents are.
_LOCATIONS = ("PARLEY_CONFIG", *HOME_VARIABLES, "XDG_CONFIG_HOME", "XDG_STATE_HOME")
# Control characters, and bytes that are not UTF-8: neither a unit nor XML can hold them.
_UNWRITABLE = r"[\x00-\x1f\x7f\ud800-\udfff]"
_TIMEOUT = 120  # systemd itself gives a start 90 s.
# schtasks answers in the user's language, and in the console's code page.
_TOOL_ENCODING = "oem" if sys.platform == "win32" else "utf-8"


class Manager(ABC):
    kind: str
    encoding = "utf-8"

    def __init__(self, store: Store) -> None:
        self.store = store
        is_default = store.path == Store("~/.parley").path
        self.name = "parleyd" if is_default else f"parleyd-{store.key()}"

    @property
    @abstractmethod
    def path(self) -> str:
        """The service's file. The service counts as installed while it exists."""

    @abstractmethod
    def definition(self) -> str: ...

    @abstractmethod
    def is_reachable(self) -> bool: ...

    @abstractmethod
    def enable(self) -> None:
        """Have the file, just written, start at each login."""

    @abstractmethod
    def disable(self) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Until the next start or login. Also cancels a restart that is pending."""

    def logs(self, limit: int, *, follow: bool) -> Iterator[str]:
        return process.read_log(self.store, limit, follow=follow)

    def is_installed(self) -> bool:
        return os.path.exists(self.path)

    def is_in_charge(self) -> bool:
        """A container or a sandbox may see the file, but not the manager."""
        return self.is_installed() and self.is_reachable()

    def install(self, definition: str) -> None:
        was_installed = self.is_installed()
        files.write(self.path, definition.encode(self.encoding))
        try:
            self.enable()
        except ParleyError:
            if not was_installed:
                os.unlink(self.path)
            raise

    def uninstall(self) -> None:
        if self.is_reachable():
            self.disable()
        os.unlink(self.path)


def environment() -> dict[str, str]:
    directories = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
    moved = {name: path for name in _LOCATIONS if (path := located(name))}
    return {"PATH": os.pathsep.join(directories)} | moved


def uid() -> int:
    if sys.platform == "win32":
        raise NotImplementedError
    return os.getuid()


def checked(text: str) -> str:
    if re.search(_UNWRITABLE, text):
        raise ParleyError(
            "service_failed",
            f"A service's file cannot hold {text!a:.200}. Rename it, or use: parley daemon start",
        )
    return text


def fill(template: str, **values: str) -> str:
    """In one pass, so that a value is never taken for a placeholder."""
    text = resources.files(__package__).joinpath(template).read_text("utf-8")
    return re.sub(r"@([A-Z]+)@", lambda match: values[match[1]], text)


def call(*command: str) -> None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ParleyError("service_failed", f"Cannot run {command[0]}: {error}.") from error
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).decode(_TOOL_ENCODING, "replace").split())
        raise ParleyError("service_failed", f"`{' '.join(command)}` failed: {said}")


def succeeds(*command: str) -> bool:
    try:
        call(*command)
    except ParleyError:
        return False
    return True
