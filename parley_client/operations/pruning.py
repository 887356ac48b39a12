"""Deleting idle channels. Listing them is a step of its own, so that a person can confirm."""

import time
from contextlib import suppress
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.envelopes import any_envelope
from parley_client.store.home import TRANSCRIPT, Store

IDLE_DAYS = 30
_DAY = 86400


class Idle(TypedDict):
    channel: str
    idleDays: int
    messageCount: int


def prune_find(store: Store, *, days: int = IDLE_DAYS) -> list[Idle]:
    _check_days(days)
    found = []
    for channel in store.channel_names(TRANSCRIPT):
        # A channel that cannot be read cannot be shown to be idle.
        with suppress(ParleyError), open_channel(store, channel) as files:
            if idle := _idle(files, days):
                found.append(idle)
    return found


def prune(store: Store, *, channel: str, days: int = IDLE_DAYS) -> bool:
    """Whether the channel is gone. One that has come back to life is kept."""
    _check_days(days)
    with open_channel(store, channel) as files:
        if not store.channels.stat(files.name + TRANSCRIPT):
            with suppress(FileNotFoundError):  # A prune that died may not have got that far.
                store.channels.sync()
            return files.roster.owner is None
    with open_channel(store, channel, "write") as files:
        idle = _idle(files, days)
        if idle:
            files.delete()
        return idle is not None


def _check_days(days: int) -> None:
    if days < 0:
        raise ParleyError("usage", "`days` cannot be negative.")


def _idle(files: ChannelFiles, days: int) -> Idle | None:
    transcript = files.transcript
    file = files.store.channels.stat(files.name + TRANSCRIPT)
    if file is None:
        return None
    active = None
    if len(transcript.index) and not transcript.damaged_lines(transcript.last_seq):
        active = records.epoch_seconds(transcript.at(len(transcript.index) - 1)["ts"])
    idle = time.time() - (file.st_mtime if active is None else active)
    if idle <= days * _DAY:
        return None
    count = transcript.count(any_envelope)
    return {"channel": files.name, "idleDays": int(idle // _DAY), "messageCount": count}
