"""A logon task in Windows' Task Scheduler. It runs `parleyd.supervisor`."""

import json
import os
import shutil
import subprocess
import sys
from html import escape

from parley_client.admin.service.manager import Manager, call, checked, environment, fill, succeeds


class LogonTask(Manager):
    kind = "task"
    encoding = "utf-16"  # What schtasks reads.

    @property
    def path(self) -> str:
        import platformdirs

        return os.path.join(platformdirs.user_state_dir("parley", False), f"{self.name}.xml")

    @property
    def _task(self) -> tuple[str, str]:
        # All users' tasks share one list of names.
        return "/TN", self.name + "-" + _user().rpartition("\\")[2]

    def definition(self) -> str:
        windowless = os.path.join(os.path.dirname(sys.executable), "pythonw.exe")
        # A task has no environment of its own, and expands %NAME% in arguments with no escape.
        settings = json.dumps(environment() | {"PARLEY_HOME": self.store.path})
        arguments = ["-P", "-m", "parleyd.supervisor", settings.replace("%", "\\u0025")]
        return fill(
            "task.xml",
            USER=escape(checked(_user())),
            PROGRAM=escape(f'"{checked(windowless)}"', quote=False),
            ARGUMENTS=escape(subprocess.list2cmdline(arguments), quote=False),
        )

    def is_reachable(self) -> bool:
        return shutil.which("schtasks") is not None

    def enable(self) -> None:
        call("schtasks", "/Create", *self._task, "/XML", self.path, "/F")

    def disable(self) -> None:
        if succeeds("schtasks", "/Query", *self._task):
            call("schtasks", "/Delete", *self._task, "/F")

    def start(self) -> None:
        call("schtasks", "/Run", *self._task)

    def stop(self) -> None:
        succeeds("schtasks", "/End", *self._task)  # It need not be running.


def _user() -> str:
    """With its domain if that can be had, and whatever the environment says."""
    from parley_client.process_table import Process, ask

    return ask(lambda: Process().username()) or os.getlogin()
