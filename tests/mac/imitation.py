"""Makes a Python on Linux answer as one on a Mac does, as far as that can be imitated.

`tests/run --mac` has every interpreter of its own environment import this as it starts. So it holds
for pytest, and for each command, daemon and bridge. It imports no module that the fast path lacks.
"""

import _socket
import errno
import fcntl
import os
import sys
import time
from importlib.machinery import PathFinder
from types import ModuleType

# These take their branches for macOS. All other code has to deal with the kernel that is here.
_DECEIVED = ("parley_client", "parleyd", "platformdirs", "tests")
_APPLES_OWN = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_SANDBOXED = "CODEX_SANDBOX_NETWORK_DISABLED"


class _System(ModuleType):
    def __new__(cls, *arguments):
        return ModuleType(*arguments)  # Python makes each new module with `type(sys)`.

    @property
    def platform(self):
        asker = sys._getframe(1).f_globals.get("__name__", "")
        return "darwin" if asker.partition(".")[0] in _DECEIVED else vars(self)["platform"]


def _fcntl(fd, command, *argument, real=fcntl.fcntl, fsync=os.fsync):
    if command == fcntl.F_FULLFSYNC:
        fsync(fd)
        return 0
    return real(fd, command, *argument)


def _imitate_psutil(psutil):
    real_environ, real_pids, real_parent = (
        psutil.Process.environ,
        psutil.pids,
        psutil.Process.parent,
    )

    def environ(process):
        # A process that exits during the call is too rare to wait for. Every search of the process
        # table or of ancestors meets the first process, so that one plays the part.
        if process.pid == 1:
            raise SystemError("<built-in function proc_environ> returned NULL")
        return {} if process.exe().startswith(_APPLES_OWN) else real_environ(process)

    def denied_by_seatbelt(real):
        def call(*arguments):
            if _SANDBOXED in os.environ:
                raise PermissionError(errno.EPERM, "Operation not permitted (sysctl)")
            return real(*arguments)

        return call

    # Linux gives its boot time in whole seconds, and starts in hundredths. A Mac's are exact.
    lag = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time() + 0.01
    real_start = psutil.Process.create_time
    psutil.Process.create_time = lambda process: real_start(process) + lag
    psutil.Process.environ = environ
    psutil.pids = denied_by_seatbelt(real_pids)
    psutil.Process.parent = denied_by_seatbelt(real_parent)  # It lists the processes too.


class _OnImportOfPsutil:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "psutil":
            return None
        spec = PathFinder.find_spec(name, path, target)
        load = spec.loader.exec_module

        def load_and_imitate(module):
            load(module)
            _imitate_psutil(module)

        spec.loader.exec_module = load_and_imitate
        return spec


sys.__class__ = _System
sys.meta_path.insert(0, _OnImportOfPsutil)
fcntl.F_FULLFSYNC = 51
fcntl.fcntl = _fcntl
del _socket.SO_PEERCRED
