"""Deleting channels. Listing them is a step of its own, so that a person can confirm."""

import time
from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.operations.person import readers
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, no_such_channel, open_channel
from parley_client.store.envelopes import any_envelope
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.store.roster import HUMAN, Claim
from parley_client.store.session_states import GONE
from parley_client.wake.states import session_states

IDLE_DAYS = 30
_DAY = 86400


class Preview(TypedDict):
    channel: str
    idleDays: int
    messageCount: int
    members: dict[str, str]
    """The state of each role whose session is not known to be gone."""
    unread: dict[str, int]
    """For each role that has any."""
    tasks: list[int]
    """Those that are not done."""
    stamp: list[str]
    """Names the channel's files as they were, for `prune`."""


def prune_find(
    store: Store, *, days: int = IDLE_DAYS, channels: list[str] | None = None
) -> list[Preview]:
    """The idle channels, or else the named ones, however recent or empty."""
    _check_days(days)
    found: list[tuple[Preview, list[Claim]]] = []
    for channel in dict.fromkeys(channels or ()):
        stamp = _stamp(store, channel)
        with open_channel(store, channel) as files:
            if not any(stamp):
                raise ParleyError("no_such_channel", no_such_channel(store.path, channel))
            found.append(_preview(files, stamp))
    for channel in store.channel_names(TRANSCRIPT) if channels is None else ():
        with suppress(ParleyError):  # A channel that cannot be read cannot be shown to be idle.
            stamp = _stamp(store, channel)
            with open_channel(store, channel) as files:
                if _is_idle(files, days):
                    found.append(_preview(files, stamp))
    members = [(preview, claim) for preview, claims in found for claim in claims]
    states = session_states(store, [claim for _, claim in members])
    for (preview, claim), session in zip(members, states, strict=True):
        if session.state != GONE:
            preview["members"][claim.role] = session.state
    return [preview for preview, _ in found]


def prune(
    store: Store, *, channel: str, days: int = IDLE_DAYS, stamp: list[str] | None = None
) -> bool:
    """Whether the channel is gone. It must be as its `stamp` says, or without one still idle."""
    _check_days(days)
    with open_channel(store, channel) as files:
        has_transcript, has_roster = _stamp(store, channel)
        if not (has_transcript or (has_roster and stamp)):
            with suppress(FileNotFoundError):  # A prune that died may not have got that far.
                store.channels.sync()
            return files.roster.owner is None
    with open_channel(store, channel, "write") as files:
        if stamp is None:
            goes = _is_idle(files, days)
        else:  # A file may be missing, after a prune that died.
            now = _stamp(store, channel)
            goes = len(stamp) == len(now) and all(
                each in ("", then) for each, then in zip(now, stamp, strict=True)
            )
        if goes:
            files.delete()
        return goes


def _check_days(days: int) -> None:
    if days < 0:
        raise ParleyError("usage", "`days` cannot be negative.")


def _stamp(store: Store, channel: str) -> list[str]:
    """Take it before reading the channel, so that it covers nothing that was not previewed."""
    return ["-".join(map(str, file or ())) for file in store.fingerprint(channel)]


def _is_idle(files: ChannelFiles, days: int) -> bool:
    exists = files.store.channels.stat(files.name + TRANSCRIPT) is not None
    return exists and _idle_seconds(files) > days * _DAY


def _idle_seconds(files: ChannelFiles) -> float:
    transcript, folder = files.transcript, files.store.channels
    active = None
    if len(transcript.index) and not transcript.damaged_lines(transcript.last_seq):
        active = records.epoch_seconds(transcript.at(len(transcript.index) - 1)["ts"])
    if active is None:
        file = folder.stat(files.name + TRANSCRIPT) or folder.stat(files.name + ROSTER)
        active = file.st_mtime if file else time.time()
    return max(0.0, time.time() - active)


def _preview(files: ChannelFiles, stamp: list[str]) -> tuple[Preview, list[Claim]]:
    """Its `members` are left to fill in, from the claims."""
    # Mail waits for a vacant role too, as after a hand-over.
    held = readers(files)
    roles = {claim.role for claim in held} | {HUMAN}
    claims = held + [each for each in files.roster.latest_of_each() if each.role not in roles]
    unread = {}
    for claim, position in zip(claims, files.positions.of_any(claims), strict=True):
        wanted = claim.receives if claim.role in roles else claim.is_named_in
        if count := files.transcript.count(wanted, position.read):
            unread[claim.role] = count
    preview: Preview = {
        "channel": files.name,
        "idleDays": int(_idle_seconds(files) // _DAY),
        "messageCount": files.transcript.count(any_envelope),
        "members": {},
        "unread": unread,
        "tasks": [task.seq for task in files.tasks()],
        "stamp": stamp,
    }
    return preview, list(files.roster.members.values())
