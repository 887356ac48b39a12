"""The tools for sharing out work: listing tasks, giving one back, and handing a role over."""

from collections.abc import Iterator
from typing import Any, ClassVar

import attrs

from parley_client.api.session import new_id
from parley_client.api.tasks import release_task
from parley_client.bridges.mcp.tool import LOOKS, Context, Effect, optional, those_set
from parley_client.operations.membership import Joined, described
from parley_client.operations.tasks import tasks_list
from parley_client.text import task_advice
from parley_client.text.command_lines import Blank

# With their titles, so many stay under what a harness cuts.
_MOST_TASKS = 30


class ToolCalls:
    """Words the calls that advice about tasks names."""

    def show(self, seq: object) -> str:
        return f"log with seq {seq}"

    def send(self, **arguments: object) -> str:
        return "send with " + " and ".join(f"{name} {value}" for name, value in arguments.items())


def inheritance(joined: Joined) -> Iterator[str]:
    """What a role's new holder must be told. The result's other keys hold the rest."""
    if left := joined["handoff"]:
        yield f"This role was handed over, with the note #{left['seq']}."
    if tasks := joined["tasks"]:
        seq = tasks[0]["seq"] if len(tasks) == 1 else Blank("SEQ")
        held = "what `tasks` lists"
        if len(tasks) > len(described(joined)):
            held = f"{len(tasks)} tasks, which the tool tasks lists"
        yield (
            f"You hold {held}. Look first for work already done, and do not start one "
            f"that is waiting. To read one whole: {ToolCalls().show(seq)}. "
            f"{task_advice.finishing(ToolCalls(), seq)}."
        )


@attrs.frozen
class Tasks:
    """A channel's tasks that are not done, oldest first. To read one in full, use log with its
    seq."""

    EFFECT: ClassVar = LOOKS

    channel: str
    done_too: bool = False
    after: int = optional(0, "Only those after this seq")

    def run(self, context: Context) -> dict[str, Any]:
        found = context.router.call(tasks_list, channel=self.channel, done_too=self.done_too)
        tasks = [each for each in found["tasks"] if each["seq"] > self.after]
        page = tasks[:_MOST_TASKS]
        advice = [] if tasks else context.doubts_about(self.channel)
        if rest := len(tasks) - len(page):
            advice = [f"For the other {rest}, tasks with after {page[-1]['seq']}."]
        return {"tasks": page} | those_set(next="\n".join(advice))


@attrs.frozen
class Release:
    """Reopen a task that you hold or sent, so that another role can claim it."""

    EFFECT: ClassVar = Effect(destructive=True, idempotent=True)

    channel: str
    role: str
    seq: int
    id: str | None = None

    def run(self, context: Context) -> dict[str, Any]:
        session = context.session(self.channel, self.role)
        released = release_task(session, self.seq, self.id or new_id())
        session.wake_for(released["seq"])
        return {**released}


@attrs.frozen
class Handoff:
    """Give up your role. Whoever joins it next gets your note, your unread mail and your tasks."""

    EFFECT: ClassVar = Effect(destructive=True, idempotent=True)

    channel: str
    role: str
    note: str
    id: str | None = None

    def run(self, context: Context) -> dict[str, Any]:
        session = context.session(self.channel, self.role)
        return {**session.handoff(self.note, self.id or new_id())}
