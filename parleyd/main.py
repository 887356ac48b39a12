"""The `parleyd` command: takes the store's daemon lock, then serves until told to stop."""

import argparse
import logging
import sys
from typing import NoReturn

from parley_client import trace
from parley_client.admin.service import process
from parley_client.errors import ParleyError, is_out_of_memory
from parley_client.store import daemon_record
from parley_client.store.home import Store
from parley_client.store.lock import Lock
from parley_client.version import __version__

# A client's probe holds the lock for an instant, and must not pass for a running daemon.
_LOCK_TIMEOUT = 0.3
_SUCCESSOR_TIMEOUT = 30.0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(1, f"Error: {message}. See: parleyd --help\n")


def main() -> int:
    parser = _Parser(
        prog="parleyd",
        description="Run Parley's daemon in the foreground. `parley daemon start` detaches one.",
        epilog="example: parleyd --log-level debug",
    )
    parser.add_argument("--home", metavar="DIR", help="the store (default: PARLEY_HOME, ~/.parley)")
    levels = ("debug", "info", "warning", "error")
    parser.add_argument("--log-level", type=str.lower, choices=levels, default="info")
    parser.add_argument("--version", action="version", version=__version__)
    # Who restarts it. Only `parley daemon` says so, in the commands that it writes.
    managers = ("systemd", "launchd", "task", "self")
    parser.add_argument("--manager", choices=managers, help=argparse.SUPPRESS)
    args = parser.parse_args()
    clock = "" if args.manager == "systemd" else "%(asctime)s "  # The journal has its own.
    logging.basicConfig(format=clock + "%(levelname)s %(message)s")
    logging.getLogger("parleyd").setLevel(args.log_level.upper())
    _start_tracing()
    store = Store(args.home)
    try:
        return _run(store, args.manager)
    except (OSError, ParleyError) as error:
        explained = store.explain(error) if isinstance(error, OSError) else error
        print(f"Error: {explained}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print("Error: Out of memory.", file=sys.stderr)
        return 1


def _start_tracing() -> None:
    log = logging.getLogger("parleyd")
    trace.listeners.append(lambda text: log.debug("%s", ascii(text)[1:-1]))
    try:
        if trace.is_wanted():
            log.setLevel(logging.DEBUG)
            trace.keep_log("parleyd")
    except ParleyError as error:
        log.warning("%s", error)


def _run(store: Store, manager: str | None) -> int:
    lock = daemon_record.daemon_lock(store)
    if not lock.acquire(_LOCK_TIMEOUT):
        print(
            f"Error: parleyd is already running for {store.path}. See `parley daemon status`.",
            file=sys.stderr,
        )
        # launchd restarts after every code but 0.
        return 0 if manager == "launchd" else process.EXIT_ALREADY_RUNNING
    if not lock.enforced:
        raise ParleyError(
            "no_locking", f"{store.path} has no file locks, so use Parley without the daemon."
        )
    daemon_record.withdraw(store)  # A killed daemon's.
    # Late, so that the losers of a race to start are gone at once.
    from parleyd.lifecycle import End, run

    end = run(store, lock)
    # Nobody asked a displaced service to stop, and it is meant to be there.
    if end is End.ASKED or (end is End.DISPLACED and manager in (None, "self")):
        return 0
    if manager == "self":
        _hand_over(store, lock)
    return process.EXIT_RESTART


def _hand_over(store: Store, lock: Lock) -> None:
    """With no moment in which `daemon stop` could take the daemon for gone."""
    process.handover_lock(store).acquire_if_possible(_LOCK_TIMEOUT)
    lock.release()
    successor = process.spawn(store)
    process.until(lambda: lock.is_taken() or successor.poll() is not None, _SUCCESSOR_TIMEOUT)
