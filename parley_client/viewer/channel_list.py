"""Every channel's summary, kept current at a cost that does not grow with their number.

Summing up thousands of channels takes a second, and even a `stat` of each file is too much for an
idle viewer. So the store is watched, and only the channels whose files were written are asked for
again. A watch can miss a change, as on a network drive, so all are still asked for now and then.
"""

import os
import time
from contextlib import suppress

from parley_client.filewatch import Watcher
from parley_client.operations.channels import Summary, channels_list
from parley_client.store.names import is_name
from parley_client.transport.router import AnyRouter

# A full look is followed by a rest this many times as long: at most 0.3% of a core. For a few
# channels, that is over before the next look.
REST = 300


class ChannelList:
    def __init__(self, router: AnyRouter) -> None:
        self._router = router
        self._summaries: dict[str, Summary] = {}
        self._watchers: dict[str, Watcher] = {}
        self._rest_until = 0.0

    def look(self) -> dict[str, Summary]:
        """By name. While no channel is asked for, it is the same object each time."""
        written = self._written()
        # Until this look has succeeded, since the watchers will not name those channels again.
        rest_until, self._rest_until = self._rest_until, 0.0
        start = time.monotonic()
        if written is None or start >= rest_until:
            self._summaries = self._ask()
            rest_until = start + (time.monotonic() - start) * REST
        elif written:
            kept = {name: each for name, each in self._summaries.items() if name not in written}
            self._summaries = dict(sorted((kept | self._ask(only=sorted(written))).items()))
        self._rest_until = rest_until
        return self._summaries

    def close(self) -> None:
        while self._watchers:
            self._watchers.popitem()[1].close()

    def _ask(self, **which: list[str]) -> dict[str, Summary]:
        listing = self._router.call(channels_list, **which)
        return {each["channel"]: each for each in listing["channels"]}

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
