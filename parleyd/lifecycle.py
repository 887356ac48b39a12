"""The daemon from start to stop. Every task lives in the nurseries here."""

import ctypes
import enum
import logging
import os
import signal
import sys
from contextlib import ExitStack, suppress

import trio

from parley_client.errors import ParleyError
from parley_client.store import daemon_record
from parley_client.store.changes import Changes
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.version import __version__
from parley_client.wake import endpoints
from parley_client.wake.daemon import DaemonCourier
from parleyd import readiness, upgrades
from parleyd.connection import serve_connection
from parleyd.listener import Listener
from parleyd.methods import Methods
from parleyd.notifier import Notifier
from parleyd.reminders import Reminders

log = logging.getLogger(__name__)

_CHECK_INTERVAL = 2.0
_STDERR = 2
_M_ARENA_MAX = -8  # From glibc's malloc.h.


class End(enum.Enum):
    ASKED = enum.auto()
    DISPLACED = enum.auto()
    UPGRADED = enum.auto()


def _share_one_heap() -> None:
    """glibc would give each thread its own, and each would stay as large as its largest call."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


def run(store: Store, lock: Lock) -> End:
    _share_one_heap()
    store.channels.create()
    endpoints.preload()
    with ExitStack() as stack:
        listener = stack.enter_context(Listener(store))
        changes = stack.enter_context(Changes(store))
        if changes.why_polling:
            log.warning("Polling for changes, which is slower: %s", changes.why_polling)
        return trio.run(_serve, store, lock, listener, changes)


def _is_in_the_foreground() -> bool:
    """Of a terminal. A daemon that was put in the background is meant to outlast it."""
    if sys.platform != "win32":
        with suppress(OSError):
            return os.tcgetpgrp(_STDERR) == os.getpgrp()
    return False


async def _serve(store: Store, lock: Lock, listener: Listener, changes: Changes) -> End:
    stopping = trio.Event()
    ends: set[End] = set()
    code = upgrades.look()
    marker = daemon_record.MARKER
    record = daemon_record.DaemonRecord(
        os.getpid(), listener.address, __version__, marker, code[marker]
    )

    def stop(end: End = End.ASKED) -> None:
        ends.add(end)
        stopping.set()

    courier = DaemonCourier(store, changes)
    methods = Methods(store, changes, courier, stop)

    async def stop_on_signal() -> None:
        async for number in signals:
            log.info("Stopping on %s", signal.Signals(number).name)
            stop()

    async def stop_with_the_terminal() -> None:
        """SIGHUP may be ignored, or go only to a parent."""
        while os.isatty(_STDERR):
            await trio.sleep(_CHECK_INTERVAL)
        stop()

    def keep_listening() -> None:
        """Cleaners empty the directory of the socket. Until it is back, clients go direct."""
        nonlocal record
        if stopping.is_set():
            return
        try:
            if not listener.is_in_place():
                listener.restore()
                log.warning("The socket was deleted. Listening again on %s", listener.address)
            if record.socket != listener.address:
                daemon_record.publish(store, record._replace(socket=listener.address))
                record = record._replace(socket=listener.address)
        except (OSError, ParleyError) as error:
            log.debug("Cannot listen again yet: %s", error)

    async def stop_if_displaced() -> None:
        # Once the lock file is gone a second daemon could start, and clients no longer find us.
        with suppress(OSError):
            while lock.is_in_place() and changes.is_in_place():
                keep_listening()
                await trio.sleep(_CHECK_INTERVAL)
                # A store that was moved may have left a symlink, which clients see through.
                if not daemon_record.exists(store) or os.path.realpath(store.path) != store.path:
                    break
        log.warning("Stopping: the store, its lock or its record was moved or deleted")
        stop(End.DISPLACED)

    def send_clients_direct() -> None:
        nonlocal record
        record = record._replace(outdated=True)
        with suppress(OSError, ParleyError):
            if lock.is_in_place() and not stopping.is_set():
                daemon_record.publish(store, record)

    async def stop_if_upgraded() -> None:
        await upgrades.wait_for_upgrade(code, send_clients_direct)
        log.info("Stopping for a restart: the installed code has changed")
        stop(End.UPGRADED)

    in_the_foreground = _is_in_the_foreground()
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        daemon_record.publish(store, record)
        log.info("parleyd %s serves %s on %s", __version__, store.path, listener.address)
        async with trio.open_nursery() as waking:
            await waking.start(courier.run)
            async with trio.open_nursery() as nursery:
                await nursery.start(Notifier(store, changes).run)
                nursery.start_soon(changes.run)
                nursery.start_soon(Reminders(store).run)
                nursery.start_soon(listener.serve, lambda peer: serve_connection(peer, methods))
                nursery.start_soon(stop_on_signal)
                nursery.start_soon(stop_if_displaced)
                nursery.start_soon(stop_if_upgraded)
                if in_the_foreground:
                    nursery.start_soon(stop_with_the_terminal)
                readiness.notify("READY=1")
                await stopping.wait()
                readiness.notify("STOPPING=1")
                with suppress(OSError, ParleyError):
                    if lock.is_in_place():
                        daemon_record.withdraw(store)
                # Writes in flight finish and are answered. Waiters are cut off, and go direct.
                nursery.cancel_scope.cancel()
            # Whoever saw our record has appended by now, and may have left the notice to us.
            courier.finish()
    # A request to stop sticks, whatever else happened meanwhile.
    return next(end for end in End if end in ends)
