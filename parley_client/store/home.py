"""Where a store is, and what lies where inside it."""

import errno
import os
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from parley_client.errors import ParleyError
from parley_client.store.folder import Folder
from parley_client.store.names import check_name, is_name

if TYPE_CHECKING:
    from parley_client.store.channel import ChannelFiles

TRANSCRIPT = ".jsonl"
ROSTER = ".roster.jsonl"

# More than the channels that are busy at one time. Each takes a few kilobytes.
_REMEMBERED = 256


class Store:
    def __init__(self, path: str | None = None, *, trust_index: bool = True) -> None:
        path = path or os.environ.get("PARLEY_HOME", "").strip() or "~/.parley"
        # The real path, so that every spelling of one store meets the same daemon.
        self.path = os.path.realpath(os.path.expanduser(path))
        self.trust_index = trust_index
        self.root = Folder(self.path)
        self.channels = Folder(os.path.join(self.path, "channels"))
        self.locks = Folder(os.path.join(self.path, "locks"))
        self.state = Folder(os.path.join(self.path, "state"))
        self.sessions = Folder(os.path.join(self.path, "sessions"))
        self.remembered: deque[ChannelFiles] = deque(maxlen=_REMEMBERED)
        """For `open_channel`: channels that this process has opened and closed, newest first."""
        self._listing: tuple[object, dict[str, set[str]]] = None, {}

    def is_at(self, path: str) -> bool:
        """Whether this real path is the store's, in any letter case that leads there."""
        if path == self.path:
            return True
        try:
            return path.casefold() == self.path.casefold() and os.path.samefile(path, self.path)
        except (OSError, ValueError):
            return False

    def key(self) -> str:
        """A short name for this store, for files that are kept outside it."""
        from hashlib import sha256  # Late: only the daemon's side needs it.

        return sha256(os.fsencode(self.path)).hexdigest()[:16]

    def channel_names(self, suffix: str) -> list[str]:
        """The channels that have a file of this kind."""
        files = [name for name in self.channels.names() if name.endswith(suffix)]
        return sorted(filter(is_name, (name.removesuffix(suffix) for name in files)))

    def spelling_of(self, channel: str) -> str:
        """`channel`, unless letter case is ignored here and its files bear another spelling."""
        # We make no such files, so they are only found where the file system ignores case.
        shouted = [channel + suffix.upper() for suffix in (ROSTER, TRANSCRIPT)]
        if not any(map(self.channels.has, shouted)):
            return channel
        # The last listing serves while the directory is unchanged, but never to refuse a name.
        stamp, (listed_at, spellings) = self.root.fingerprint("channels"), self._listing
        if stamp != listed_at or channel not in spellings.get(channel.lower(), ()):
            spellings = {}
            for name in filter(None, map(channel_of, self.channels.names())):
                spellings.setdefault(name.lower(), set()).add(name)
            self._listing = stamp, spellings
        known = spellings.get(channel.lower(), {channel})
        return channel if channel in known else min(known)

    def check_spelling(self, channel: str) -> None:
        if (stored := self.spelling_of(channel)) != channel:
            raise ParleyError(
                "invalid_name",
                f"There is a channel {stored}, and this file system cannot tell {channel} from it. "
                f"Write {stored} if you mean that one, or choose another name.",
            )

    def fingerprint(self, channel: str) -> list[tuple[int, int, int] | None]:
        """A value that changes whenever the channel's messages or members do."""
        check_name("channel", channel)
        return [self.channels.fingerprint(channel + suffix) for suffix in (TRANSCRIPT, ROSTER)]

    def sync_names(self) -> None:
        """Make the way to the channels' files durable. Whoever made it may have died first."""
        self.channels.sync()
        self.root.sync()
        with suppress(OSError, ParleyError):  # Not ours, so we may not even be able to read it.
            Folder(os.path.dirname(self.path)).sync()

    def sandbox_advice(self) -> str:
        from parley_client.store.granting import is_granted

        cause = f"A sandbox or a read-only mount keeps this command from writing to {self.path}."
        if not is_granted(self.path):
            return f"{cause} Run `parley setup` outside the sandbox, then start the session again."
        return (
            f"{cause} Use Parley's MCP tools, or a plain command with no heredoc, pipe or variable "
            "(quote a body after -m). To mend it, restart a session that is older than set-up, or "
            "change the setting that `parley doctor` names."
        )

    def explain(self, error: OSError) -> ParleyError:
        cause = f"{error.filename or self.path}: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return ParleyError("disk_full", f"Cannot write {cause}. Free some space.")
        if error.errno in (errno.EROFS, errno.EPERM):  # How Linux's and macOS's sandboxes refuse.
            return ParleyError("store_denied", self.sandbox_advice())
        if error.errno == errno.EACCES:
            return ParleyError(
                "store_denied",
                f"Cannot use {cause}. Fix its permissions; in a sandbox, see `parley setup`.",
            )
        return ParleyError("io_error", f"Cannot use {cause}.")


def channel_of(file_name: str) -> str | None:
    """The channel whose transcript or roster has this name."""
    channel, dot, suffix = file_name.partition(".")
    return channel if dot + suffix in (TRANSCRIPT, ROSTER) and is_name(channel) else None
