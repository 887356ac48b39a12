"""Running the daemon in the background: under the platform's service manager, or detached."""

import sys

from parley_client.admin.service.launchd import Launchd
from parley_client.admin.service.logon_task import LogonTask
from parley_client.admin.service.manager import Manager
from parley_client.admin.service.systemd import Systemd
from parley_client.store.home import Store

_MANAGERS: dict[str, type[Manager]] = {"darwin": Launchd, "win32": LogonTask}


def manager_for(store: Store) -> Manager:
    return _MANAGERS.get(sys.platform, Systemd)(store)
