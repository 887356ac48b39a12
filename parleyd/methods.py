"""The RPC methods: which operations are served, and how each is run off the event loop."""

import enum
import math
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import trio

from parley_client.operations import (
    channels,
    dropping,
    handing_over,
    history,
    inbox,
    membership,
    method_name,
    person,
    pruning,
    receiving,
    searching,
    sending,
    status,
    tasks,
)
from parley_client.store.changes import Changes
from parley_client.store.channel import perform
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.structuring import Mismatch
from parley_client.version import PROTOCOL, __version__
from parley_client.wake import endpoints, sender
from parley_client.wake.daemon import DaemonCourier
from parley_client.wake.far import records as far
from parleyd.params import checker

Operation = Callable[..., Any]


class Kind(enum.Enum):
    READS = enum.auto()
    SCANS = enum.auto()
    """May read much, so it queues apart from the quick reads."""
    WRITES = enum.auto()
    WAITS = enum.auto()
    LINGERS = enum.auto()
    """Mostly sleeps, or waits for any channel's lock, so calls must not take turns."""


_KINDS: dict[Operation, Kind] = {
    membership.join: Kind.WRITES,
    membership.leave: Kind.WRITES,
    membership.whoami: Kind.READS,
    inbox.inbox: Kind.READS,
    membership.members_list: Kind.READS,
    membership.members_wait: Kind.WAITS,
    membership.members_remove: Kind.WRITES,
    handing_over.handoff: Kind.WRITES,
    status.status: Kind.SCANS,
    tasks.tasks_list: Kind.SCANS,
    tasks.tasks_release: Kind.WRITES,
    person.person_read: Kind.WRITES,
    sending.send: Kind.WRITES,
    sender.wake: Kind.LINGERS,
    endpoints.session_register: Kind.LINGERS,
    far.far_register: Kind.LINGERS,
    receiving.recv: Kind.READS,
    receiving.recv_record: Kind.READS,
    receiving.recv_wait: Kind.WAITS,
    history.messages_log: Kind.READS,
    history.messages_show: Kind.READS,
    history.messages_wait: Kind.WAITS,
    searching.messages_search: Kind.SCANS,
    channels.channels_list: Kind.SCANS,
    dropping.drop_find: Kind.READS,
    dropping.drop: Kind.WRITES,
    pruning.prune_find: Kind.SCANS,
    pruning.prune: Kind.WRITES,
}
_OPERATIONS = {method_name(operation): operation for operation in _KINDS}
_POLLS: list[Operation] = [DaemonCourier.bridge_next, DaemonCourier.far_next]
_FOR_BRIDGES: dict[str, Operation] = {
    method_name(each): each for each in (*_POLLS, DaemonCourier.far_report)
}
_WAITING = [
    *map(method_name, _POLLS),
    *(name for name, op in _OPERATIONS.items() if _KINDS[op] is Kind.WAITS),
]


class UnknownMethod(Exception):
    pass


class Caller(NamedTuple):
    is_waiting: Callable[[], bool]
    """Asked when the call's turn comes: its client may have gone direct."""
    on_result: Callable[[Any], None]
    """Given an operation's result in the worker thread, before the call returns it."""


def waits(method: object) -> bool:
    return method in _WAITING


@cache
def _checker(operation: Operation) -> Callable[[Any], dict[str, Any]]:
    if _KINDS.get(operation) is Kind.WAITS:
        return checker(operation, timeout=float | None)
    return checker(operation)


class _Queue:
    """For one channel and kind.

    Writers take turns here instead of polling the lock, and a channel that is stuck uses up nobody
    else's threads. A second thread stands ready, so that no turn waits for the event loop.
    """

    def __init__(self, kind: Kind) -> None:
        lingers = kind is Kind.LINGERS
        self.threads = trio.CapacityLimiter(32 if lingers else 2 if kind is Kind.WRITES else 1)
        self.turn = nullcontext() if lingers else threading.Lock()


class Methods:
    def __init__(
        self, store: Store, changes: Changes, courier: DaemonCourier, stop: Callable[[], None]
    ) -> None:
        self._store = store
        self._changes = changes
        self._courier = courier
        self._stop = stop
        self._waiters = 0
        self._queues = WeakValueDictionary[tuple[str, Kind], _Queue]()

    async def call(self, method: str, params: Any, caller: Caller) -> Any:
        if method in ("daemon.status", "daemon.stop"):
            if params:
                raise Mismatch(f"{method} takes none")
            if method == "daemon.stop":
                self._stop()
            return {
                "pid": os.getpid(),
                "version": __version__,
                "protocol": PROTOCOL,
                "waiters": self._waiters,
                "bridges": self._courier.attached,
            }
        if serve := _FOR_BRIDGES.get(method):
            return await serve(self._courier, **_checker(serve)(params))
        if method not in _OPERATIONS:
            raise UnknownMethod
        operation = _OPERATIONS[method]
        arguments = _checker(operation)(params)
        if operation is far.far_register:
            await self._run(operation, arguments, caller)
            return (
                await self._courier.introduce(arguments["sid"])
                if arguments.get("joining")
                else None
            )
        if operation is receiving.recv_wait:
            with self._courier.far_waiter(
                *(arguments[name] for name in ("channel", "role", "sid"))
            ):
                return await self._wait(operation, arguments, caller)
        if _KINDS[operation] is Kind.WAITS:
            return await self._wait(operation, arguments, caller)
        if _KINDS[operation] is not Kind.WRITES:
            return await self._run(operation, arguments, caller)
        with self._changes.own_write(check_name("channel", arguments["channel"])):
            return await self._run(operation, arguments, caller)

    async def _wait(self, operation: Operation, arguments: dict[str, Any], caller: Caller) -> Any:
        timeout = arguments.pop("timeout", None)
        if timeout is not None and timeout < 0:
            raise Mismatch("timeout cannot be negative")
        deadline = math.inf if timeout is None else trio.current_time() + timeout
        while True:
            with self._changes.next_change(arguments["channel"]) as changed:
                result = await self._run(operation, arguments, caller)
                if result is not None or trio.current_time() >= deadline:
                    return result
                self._waiters += 1
                try:
                    with trio.move_on_at(deadline):
                        await changed.wait()
                finally:
                    self._waiters -= 1

    async def _run(self, operation: Operation, arguments: dict[str, Any], caller: Caller) -> Any:
        key = arguments.get("channel", ""), _KINDS[operation]
        queue = self._queues.get(key) or self._queues.setdefault(key, _Queue(_KINDS[operation]))

        def work() -> Any:
            with queue.turn:
                trio.from_thread.check_cancelled()  # A stop waits for one write, not for the next.
                if not caller.is_waiting():
                    return None
                result = perform(operation, self._store, arguments)
            if result is not None:
                caller.on_result(result)
            return result

        return await trio.to_thread.run_sync(work, limiter=queue.threads)
