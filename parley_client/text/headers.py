"""The line above a message."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from parley_client.store.records import Message, TaskInfo, epoch_seconds
from parley_client.store.roster import HANDOFF_SID
from parley_client.text import escaping

_TIME = "%H:%M:%S"


def clock(ts: str, form: str = _TIME) -> str:
    seconds = epoch_seconds(ts)
    with suppress(OSError, OverflowError, ValueError):
        if seconds is not None:  # Not `time.strftime`, whose %z is whatever the C library says.
            return datetime.fromtimestamp(seconds, UTC).astimezone().strftime(form)
    return "--:--:--"


def is_broadcast(message: Message) -> bool:
    """So is a record with no address at all."""
    return message.get("broadcast", not message.get("to"))


def numbered(seqs: Sequence[int]) -> str:
    from parley_client.text.lists import named  # Late: most messages are no task.

    return named([f"#{seq}" for seq in seqs])


def _about(task: TaskInfo) -> str:
    """How the task stands now, which may not be how it stood when the message was sent."""
    state, holder = task["state"], task["holder"]
    if task["waitsFor"]:
        state += " for " + numbered(task["waitsFor"])
    if holder:
        state += f" by {holder}" if task["state"] == "claimed" else f", held by {holder}"
    return f"task: {state}" if task["event"] == "new" else f"task #{task['seq']}: {state}"


def header(message: Message, time_form: str = _TIME) -> str:
    to = "all" if is_broadcast(message) else ",".join(message.get("to", ())) or "nobody"
    when = clock(message["ts"], time_form)
    parts = [message["from"] or "?", when, f"#{message['seq']}", f"→ {to}"]
    if "replyTo" in message and "ack" not in message:  # An acknowledgement's text says it.
        parts.append(f"re #{message['replyTo']}")
    if message["sid"] == HANDOFF_SID:
        parts.append("[handoff]")
    if task := message.get("task"):
        parts.append(f"[{_about(task)}]")
    if message.get("closed"):
        parts.append("[closed]")
    return escaping.field(" · ".join(parts))
