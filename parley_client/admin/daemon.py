"""Starting, stopping and inspecting the daemon. No messaging command comes here."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypedDict

from parley_client.admin.service import manager_for, process
from parley_client.admin.service.manager import Manager
from parley_client.admin.service.process import until
from parley_client.errors import ParleyError
from parley_client.store import daemon_record
from parley_client.store.channel import WRITER_TIMEOUT
from parley_client.store.home import Store
from parley_client.transport.link import Link, is_daemon_address

_ANSWER_TIMEOUT = 2.0
_START_TIMEOUT = 60.0  # Importing trio on a loaded machine, with no bytecode yet.
_STOP_TIMEOUT = WRITER_TIMEOUT + 5  # A write in flight may be waiting for a lock.


class Status(TypedDict):
    running: bool
    pid: int | None
    socket: str | None
    version: str | None
    store: str
    problem: str | None
    """Why commands go direct although a daemon is running."""
    waiters: int | None
    bridges: int | None
    service: str | None
    """The manager with which it is installed."""


def status(store: Store) -> Status:
    running = daemon_record.daemon_lock(store).is_taken()
    record = daemon_record.read(store) if running else None
    problem, live = None, {}
    if record:
        try:
            live = _ask(record, "daemon.status")
        except OSError as error:
            problem = f"it does not answer ({error})"
        problem = record.mismatch() or problem
    elif running:
        problem = daemon_record.IN_TRANSITION
    manager = manager_for(store)
    return {
        "running": running,
        "pid": record.pid if record else None,
        "socket": record.socket if record else None,
        "version": record.version if record else None,
        "store": store.path,
        "problem": problem,
        "waiters": live.get("waiters"),
        "bridges": live.get("bridges"),
        "service": manager.kind if manager.is_installed() else None,
    }


def start(store: Store) -> Status:
    """Returns when a daemon, ours or a racing one, has published its address."""
    manager = manager_for(store)
    if manager.is_in_charge():
        _start_service(manager)
    else:
        _start_detached(store)
    return status(store)


def stop(store: Store) -> Status:
    manager, lock = manager_for(store), daemon_record.daemon_lock(store)
    if manager.is_in_charge():
        # First by request, since Task Scheduler can only kill.
        with suppress(OSError):
            if record := daemon_record.serving(store):
                _ask(record, "daemon.stop")
                until(lambda: not lock.is_taken(), _STOP_TIMEOUT)
        manager.stop()
    asked = set()

    def is_gone() -> bool:
        if (record := daemon_record.serving(store)) and record.pid not in asked:
            asked.add(record.pid)
            try:
                _ask(record, "daemon.stop")
            except OSError:
                # Unless it was already on its way out.
                if daemon_record.serving(store) == record:
                    _kill(store, record.pid)
        # The first again, since a handover may end between two looks.
        return not any(each.is_taken() for each in (lock, process.handover_lock(store), lock))

    # For a daemon, the killing of it, and its successor.
    if not until(is_gone, 3 * _STOP_TIMEOUT):
        raise ParleyError("daemon_failed", "The daemon is still running. End its process by hand.")
    return status(store)


def restart(store: Store) -> Status:
    stop(store)
    return start(store)


def install(manager: Manager, definition: str) -> Status:
    """Also replaces a daemon that is running, so that the manager has it from now on."""
    if not manager.is_reachable():
        raise ParleyError(
            "no_service_manager",
            f"No service manager ({manager.kind}) answers for this user here. "
            "Run the daemon without one: parley daemon start",
        )
    manager.install(definition)
    return restart(manager.store)


def uninstall(manager: Manager) -> None:
    stop(manager.store)
    manager.uninstall()


def logs(store: Store, limit: int, *, follow: bool) -> Iterator[str]:
    manager = manager_for(store)
    if manager.is_in_charge():
        lines = manager.logs(limit, follow=follow)
    else:
        lines = process.read_log(store, limit, follow=follow)
    return (line.rstrip("\n") for line in lines)


def _start_service(manager: Manager) -> None:
    if daemon_record.serving(manager.store):
        return
    try:
        manager.start()
    except ParleyError as error:
        raise ParleyError(error.code, f"{error.message} See: parley daemon logs") from error
    if not until(lambda: daemon_record.serving(manager.store) is not None, _START_TIMEOUT):
        raise ParleyError("daemon_failed", "The daemon is not starting. See: parley daemon logs")


def _start_detached(store: Store) -> None:
    lock = daemon_record.daemon_lock(store)
    child = None if lock.is_taken() else process.spawn(store)

    def settled() -> bool:
        nonlocal child
        if lock.is_taken():
            # A child that lost the race must be gone, or it would take over after a quick stop.
            record = daemon_record.read(store)
            return bool(
                record
                and (not child or process.runs_as(child, record.pid) or child.poll() is not None)
            )
        if child is None or child.poll() == process.EXIT_ALREADY_RUNNING:
            child = process.spawn(store)  # The other one has stopped meanwhile.
        elif child.returncode is not None:
            last_line = "".join(process.read_log(store, 1, follow=False)).strip()
            raise ParleyError("daemon_failed", f"The daemon could not start. {last_line}")
        return False

    if not until(settled, _START_TIMEOUT):
        raise ParleyError("daemon_failed", "The daemon is not starting. See: parley daemon logs")


def _ask(record: daemon_record.DaemonRecord, method: str) -> Any:
    if not is_daemon_address(record.socket):
        raise ConnectionError("its socket is not visible from here")
    with closing(Link(record.socket, _ANSWER_TIMEOUT)) as link:
        link.ask(method, {}, _ANSWER_TIMEOUT)
        return link.answer(_ANSWER_TIMEOUT)


def _kill(store: Store, pid: int) -> None:
    """End a daemon that does not answer. Its pid comes from the store, so it needs proof."""
    from parley_client.process_table import Process, ask, find

    lock = daemon_record.daemon_lock(store)

    def terminate(daemon: Process) -> bool:
        paths = (os.path.split(file.path) for file in daemon.open_files())
        if not any(name == lock.name and store.is_at(at) for at, name in paths):
            return False
        daemon.terminate()
        daemon.resume()  # A stopped process cannot act on SIGTERM.
        return True

    if (daemon := find(pid)) and ask(partial(terminate, daemon)):
        if not until(lambda: not lock.is_taken(), _STOP_TIMEOUT):
            ask(daemon.kill)
    elif lock.is_taken():
        raise ParleyError(
            "daemon_unavailable",
            "The daemon cannot be reached from here. Run this outside the sandbox.",
        )
