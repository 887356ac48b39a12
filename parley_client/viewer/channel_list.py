"""Every channel's summary and team, kept current at a cost that does not grow with their number.

Summing up thousands of channels takes a second, and even a `stat` of each file is too much for an
idle viewer. So the store is watched, and only the channels whose files were written are asked for
again. A watch can miss a change, as on a network drive, so all are still asked for now and then.

A session changes its state without writing to a channel. So the teams that have a running session
are asked for at every look.
"""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from parley_client.filewatch import Watcher
from parley_client.operations.attention import VACANT, vacant
from parley_client.operations.channels import Summary, channels_list
from parley_client.operations.person import Questions
from parley_client.operations.status import RoleStatus, status
from parley_client.operations.tasks import Listed
from parley_client.store.names import is_name
from parley_client.store.records import epoch_seconds
from parley_client.store.roster import NEVER
from parley_client.store.session_states import GONE, UNKNOWN
from parley_client.transport.router import AnyRouter

# A full look is followed by a rest this many times as long: at most 0.3% of a core. For a few
# channels, that is over before the next look.
REST = 300
# So many of the latest channels count as in use, whatever their sessions are doing.
_LATEST = 5


class Team(NamedTuple):
    roles: list[RoleStatus]
    tasks: list[Listed]
    mail: Questions | None
    asked: float
    """The time from which its tasks' ages count on."""

    @property
    def is_running(self) -> bool:
        return any(each["state"] not in (GONE, UNKNOWN, VACANT) for each in self.roles)

    @property
    def has_sessions(self) -> bool:
        return any(each["wake"] not in (NEVER, "") for each in self.roles)


def latest_first(summaries: dict[str, Summary]) -> list[str]:
    return sorted(summaries, key=lambda c: -(epoch_seconds(summaries[c]["lastActivity"]) or 0))


class ChannelList:
    def __init__(self, router: AnyRouter) -> None:
        self._router = router
        self._summaries: dict[str, Summary] = {}
        self.teams: dict[str, Team] = {}
        """Of the channels in use: the latest, and those with a running session, a task or mail."""
        self.unreadable: set[str] = set()
        self._latest: list[str] = []
        self._watchers: dict[str, Watcher] = {}
        self._rest_until = 0.0

    def look(self) -> dict[str, Summary]:
        """By name. While no channel is asked for, it is the same object each time."""
        written = self._written()
        # Until this look has succeeded, since the watchers will not name those channels again.
        rest_until, self._rest_until = self._rest_until, 0.0
        start = time.monotonic()
        if written is None or start >= rest_until:
            self._take(self._ask())
            self._keep(self._ask_teams(None))
            rest_until = start + (time.monotonic() - start) * REST
        else:
            if written:
                kept = {name: x for name, x in self._summaries.items() if name not in written}
                self._take(dict(sorted((kept | self._ask(only=sorted(written))).items())))
            if stale := written | self._with_sessions():
                asked: dict[str, Team] = {}
                for name in self._summaries.keys() & stale:
                    asked |= self._ask_teams(name)
                self._keep(asked)
        self._rest_until = rest_until
        return self._summaries

    def close(self) -> None:
        while self._watchers:
            self._watchers.popitem()[1].close()

    def _ask(self, **which: list[str]) -> dict[str, Summary]:
        listing = self._router.call(channels_list, **which)
        unasked = self.unreadable.difference(which.get("only", self.unreadable))
        self.unreadable = unasked.union(listing["unreadable"])
        return {each["channel"]: each for each in listing["channels"]}

    def _take(self, summaries: dict[str, Summary]) -> None:
        self._summaries, self._latest = summaries, latest_first(summaries)[:_LATEST]

    def _with_sessions(self) -> set[str]:
        """Also one that has ended, if it is recent or has left a task, since it may be resumed."""
        return {
            name
            for name, team in self.teams.items()
            if team.is_running or (team.has_sessions and (team.tasks or name in self._latest))
        }

    def _ask_teams(self, channel: str | None) -> dict[str, Team]:
        found, now = self._router.call(status, channel=channel), time.time()
        names = self._summaries.keys() if channel is None else [channel]
        asked = {name: Team([], [], found["forYou"].get(name), now) for name in names}
        for role in found["roles"] + vacant(found["roles"], found["tasks"]):
            if role["channel"] in asked:
                asked[role["channel"]].roles.append(role)
        for task in found["tasks"]:
            if task["channel"] in asked:
                asked[task["channel"]].tasks.append(task)
        return asked

    def _keep(self, asked: dict[str, Team]) -> None:
        self.teams = {
            name: team
            for name, team in (self.teams | asked).items()
            if name in self._summaries
            and (team.is_running or team.tasks or team.mail or name in self._latest)
        }

    def _written(self) -> set[str] | None:
        """The channels with a file that was written since the last look. None if it may be any."""
        store = self._router.store
        if store is None:
            return None
        folders = filter(os.path.isdir, (store.channels.path, store.state.path))
        if unwatched := [path for path in folders if path not in self._watchers]:
            with suppress(OSError):  # No watches are left, so each look is a full one.
                for path in unwatched:
                    self._watchers[path] = Watcher(path)
            return None
        files = [name for watcher in self._watchers.values() for name in watcher.read(0)]
        return set(filter(is_name, (name.partition(".")[0] for name in files)))
