"""Tells the person the news: when to look for it, remembering what was told, and the command.

A change only notes its channel's name. One task looks at the noted channels a little later, so a
send pays nothing for this, a burst becomes one notification, and a quiet store costs nothing.
"""

import json
import logging
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import attrs
import platformdirs
import trio

from parley_client.admin import notifying
from parley_client.admin.notifying import Call, Notification
from parley_client.errors import ParleyError
from parley_client.store.changes import Changes
from parley_client.store.channel import perform
from parley_client.store.folder import Folder
from parley_client.store.home import Store, channel_of
from parley_client.store.names import is_name
from parley_client.structuring import Mismatch, structure
from parleyd import news

log = logging.getLogger(__name__)

# Seconds from a change to the look, and from a notification to the next look.
_GATHERING = 0.5
_QUIET = 2.5
# Looks are also spaced to take no more than a 200th of a core, but never further apart than this.
_IDLE_FACTOR = 200
_LONGEST_REST = 5.0
_WAIT_AFTER_ERROR = 60.0

_DAY = 86400.0
# What is older is no news, however long the daemon was down. At its first start, that is a day.
_MAX_AGE = 7 * _DAY

_COMMAND_TIMEOUT = 30.0
# A command that is running when we stop gets this long to finish.
_FAREWELL = 1.0


@attrs.define
class _Told:
    oldest: float
    """Nothing from before this is news."""
    looked: float
    """All that happened before this has been looked at."""
    channels: dict[str, news.Marks] = attrs.Factory(dict)


class Notifier:
    def __init__(self, store: Store, changes: Changes) -> None:
        self._store = store
        self._changes = changes
        # Not in the store, where any agent could mark its own trouble as told.
        self._folder = Folder(os.path.join(platformdirs.user_state_dir("parley", False), "told"))
        self._file = store.key() + ".json"
        self._told: _Told
        self._due: dict[str, float] = {}
        """When each channel is to be looked at."""
        self._alarm = trio.CancelScope()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        with self._changes.each_change(self._look_soon):
            task_status.started()
            await trio.sleep(_GATHERING)
            await self._catch_up()
            async with trio.open_nursery() as commands:
                while True:
                    calls, cost = await self._look(await self._next_due())
                    for call in calls:
                        commands.start_soon(run_command, call)
                    await trio.sleep(_QUIET if calls else min(cost * _IDLE_FACTOR, _LONGEST_REST))

    def _look_soon(self, channel: str, wait: float = _GATHERING) -> None:
        moment = trio.current_time() + wait
        if moment < self._due.get(channel, math.inf):
            self._due[channel] = moment
            self._alarm.deadline = min(self._alarm.deadline, moment)

    async def _next_due(self) -> list[str]:
        with trio.CancelScope(deadline=min(self._due.values(), default=math.inf)) as self._alarm:
            await trio.sleep_forever()
        soon = trio.current_time() + _GATHERING
        channels = [channel for channel, moment in self._due.items() if moment <= soon]
        for channel in channels:
            del self._due[channel]
        return channels

    async def _catch_up(self) -> None:
        while True:
            try:
                channels = await trio.to_thread.run_sync(self._recall)
            except Exception as error:  # Such as a shortage of descriptors or threads.
                log.debug("Cannot look for news yet: %s", type(error).__name__)
                await trio.sleep(_LONGEST_REST)
            else:
                for channel in channels:
                    self._look_soon(channel, 0)
                return

    def _recall(self) -> list[str]:
        """Returns the channels in which something may have happened while no daemon ran."""
        now = time.time()
        try:
            self._told = structure(self._folder.read_json(self._file), _Told)
        except Mismatch:
            self._told = _Told(oldest=now - _DAY, looked=now - _DAY)
            self._save()
        # A role's state changes without a trace in the channel, so the day before counts too.
        since = max(self._told.looked - _DAY, self._oldest())
        files = ((channel_of(name), name) for name in self._store.channels.names())
        recent = (
            channel
            for channel, name in files
            if channel and (file := self._store.channels.stat(name)) and file.st_mtime > since
        )
        return sorted({*recent, *filter(is_name, self._told.channels)})

    def _oldest(self) -> float:
        now = time.time()
        return min(max(self._told.oldest, now - _MAX_AGE), now - _DAY)

    async def _look(self, channels: Collection[str]) -> tuple[list[Call], float]:
        """The calls to make, and the processor time that it took to find them."""
        waits = dict.fromkeys(channels, _WAIT_AFTER_ERROR)

        def look() -> tuple[list[Call], float]:
            started = time.thread_time()
            calls = _calls_for(news.joined(self._find_news(waits)))
            return calls, time.thread_time() - started

        try:
            return await trio.to_thread.run_sync(look, abandon_on_cancel=True)
        except Exception as error:  # Such as a shortage of threads.
            log.debug("Cannot look for news: %s", type(error).__name__)
            return [], 0
        finally:
            for channel, wait in list(waits.items()):
                self._look_soon(channel, wait)

    def _find_news(self, waits: dict[str, float]) -> list[Notification]:
        """In the channels of `waits`, where it leaves the seconds until the next look at each."""
        found, marks = [], dict(self._told.channels)
        for channel in waits:
            trio.from_thread.check_cancelled()
            params = {"channel": channel, "told": marks.get(channel, {}), "oldest": self._oldest()}
            try:
                each = perform(news.look, self._store, params)
            except Exception as error:  # The store is not trusted, and the others go on.
                log.debug("Cannot look for news on %s: %s", channel, type(error).__name__)
                continue
            found += each.news
            marks[channel], waits[channel] = each.marks, each.wait
        marks = {channel: each for channel, each in marks.items() if each}
        if marks != self._told.channels or time.time() - self._told.looked > _DAY:
            trio.from_thread.check_cancelled()  # Or it would count as told, and never be.
            self._told = _Told(self._told.oldest, time.time(), marks)
            self._save()
        return found

    def _save(self) -> None:
        try:
            self._folder.replace(self._file, json.dumps(attrs.asdict(self._told)).encode())
        except (OSError, ParleyError) as error:
            log.warning("Notifications may be repeated after a restart: %s", error)


def _calls_for(notifications: list[Notification]) -> list[Call]:
    if not notifications:
        return []
    try:
        settings = notifying.read_settings()
    except ParleyError as error:
        log.warning("%s", error)
        settings = notifying.Settings()
    calls = [call for each in notifications if (call := notifying.call_for(settings, each))]
    if settings.enabled and not calls:
        log.warning("There is news for you, but no way to notify you. See: parley doctor")
    return calls


async def run_command(call: Call) -> None:
    """What it prints is discarded, since that may hold the text, and a log must not."""
    program = call.words[0]
    variables = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    # A group of its own, so that what it starts can be ended with it.
    group: dict[str, Any] = {} if sys.platform == "win32" else {"start_new_session": True}
    try:
        with trio.fail_after(_COMMAND_TIMEOUT):
            ended = await trio.run_process(
                call.words,
                stdin=call.stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=variables | dict(call.variables),
                check=False,
                deliver_cancel=_end,
                **group,
            )
    except trio.TooSlowError:
        log.warning("Notifying failed: %s was ended after %g s", program, _COMMAND_TIMEOUT)
    except OSError as error:
        log.warning("Notifying failed: cannot run %s: %s", program, error.strerror)
    except Exception as error:  # Such as a word that this locale cannot encode.
        log.warning("Notifying failed: cannot run %s: %s", program, type(error).__name__)
    else:
        if ended.returncode:
            log.warning("Notifying failed: %s exited with %d", program, ended.returncode)


async def _end(process: trio.Process) -> None:
    await trio.sleep(_FAREWELL)  # Cancelled if it ends by itself.
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
