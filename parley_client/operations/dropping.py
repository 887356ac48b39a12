"""Retracting a message. Finding it is a step of its own, so that a repeat drops no second one."""

from typing import NotRequired, TypedDict

from parley_client.errors import ParleyError
from parley_client.operations import tasks
from parley_client.store.channel import ChannelFiles, addressed_to, open_channel
from parley_client.store.envelopes import any_envelope
from parley_client.store.home import Store
from parley_client.store.names import check_name
from parley_client.store.records import Message
from parley_client.store.roster import HUMAN
from parley_client.store.tasks import NEW


class Dropped(TypedDict):
    seq: int
    readBy: list[str]
    told: NotRequired[list[int]]
    """The messages that tell others of a dropped task, which `wake` should follow."""
    task: NotRequired[int]
    """The task that the message claimed, finished, freed or released. That still stands."""


def drop_find(
    store: Store,
    *,
    channel: str,
    role: str | None = None,
    sid: str | None = None,
    force: bool = False,
    seq: int | None = None,
) -> Message | None:
    """The message that `drop` would retract: `seq`, or the channel's last."""
    with open_channel(store, channel) as files:
        if seq is None:
            message = next(files.transcript.select(any_envelope, newest_first=True), None)
        else:
            message = files.transcript.at(files.position_of(seq))
        if message and not force:
            _check_own(files, message, role, sid)
        return message


def drop(
    store: Store,
    *,
    channel: str,
    seq: int,
    role: str | None = None,
    sid: str | None = None,
    force: bool = False,
) -> Dropped:
    with open_channel(store, channel, "write") as files:
        transcript, positions = files.transcript, files.positions
        if transcript.is_about_a_task(seq):
            files.load_tasks()
        position = files.position_of(seq, dropped_too=True)
        envelope = transcript.index.envelope_at(position)
        if envelope is None:
            return {"seq": seq, "readBy": []}
        message = transcript.at(position)
        if not force:
            _check_own(files, message, role, sid)
        # Also the roles that have left since: they have read it all the same.
        claims = {each.role: each for each in [*files.roster.latest_of_each(), files.roster.person]}
        recipients = [each for each in claims.values() if addressed_to(each)(envelope)]
        pairs = zip(recipients, positions.of_any(recipients), strict=True)
        read_by = [claim.role for claim, place in pairs if place.was_shown(seq)]
        dropped: Dropped = {"seq": seq, "readBy": read_by}
        if info := message.get("task"):
            if info["event"] != NEW:
                dropped["task"] = info["seq"]
            elif told := tasks.tell_of_drop(files, seq, role):
                dropped["told"] = told
        is_last = not transcript.count(any_envelope, seq)
        table = positions.table  # Read while it still names this transcript.
        transcript.drop(position)
        if position == 0:
            table.save()  # The first line is part of the transcript's identity.
        if is_last:
            positions.roll_back_cursors(position)
        return dropped


def _check_own(files: ChannelFiles, message: Message, role: str | None, sid: str | None) -> None:
    if role is None or sid is None:
        raise ParleyError("usage", "Give `role` and `sid`, or `force` to drop anyone's message.")
    # The claim need not stand: a session that lost its role may still take back its words.
    claim = files.roster.latest(check_name("role", role), check_name("session id", sid))
    is_same_session = role == HUMAN or message["sid"] in (claim.sids if claim else {sid})
    if message["from"] != role or not is_same_session:
        raise ParleyError(
            "not_own_message",
            f"#{message['seq']} was not sent by this session as {role}. Name your own message "
            "with `seq`, or add `force`.",
        )
