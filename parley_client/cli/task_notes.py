"""The notes of `send` and `recv` about tasks."""

from collections.abc import Sequence

from parley_client.cli.invocation import Invocation
from parley_client.store.records import Message, TaskInfo
from parley_client.store.tasks import CLAIM, CLAIMED, OPEN, WAITING
from parley_client.text import command_lines, task_advice
from parley_client.text.command_lines import SHOWN_WHOLE, Blank
from parley_client.text.headers import numbered


class _Commands:
    def __init__(self, run: Invocation) -> None:
        self._args = run.args

    def show(self, seq: int | Blank) -> str:
        return command_lines.command(
            "messages show", self._args.channel, seq, max_bytes=SHOWN_WHOLE
        )

    def send(self, **arguments: object) -> str:
        args = self._args
        return command_lines.command(
            "send", args.channel, role=args.role, sid=args.sid, **arguments
        )


def report_sent(run: Invocation, task: TaskInfo, freed: list[int]) -> None:
    seq, holder = task["seq"], task["holder"]
    if task["state"] == WAITING:
        text = f"Task #{seq} waits for {numbered(task['waitsFor'])}, and wakes nobody until then."
    elif task["state"] == OPEN:
        text = f"Task #{seq} is open. The first recipient to --ack it holds it."
    elif task["state"] != CLAIMED:
        text = f"Task #{seq} is {task['state']}."
    elif task["event"] == CLAIM and holder == run.args.role:
        text = f"You hold task #{seq}. {finishing(run, seq)}"
    else:
        text = f"Task #{seq} is held by {holder}."
    if freed:
        text += f" Now ready: {numbered(freed)}. Parley tells whoever is to do that."
    run.output.note("task", text, task=seq, state=task["state"], holder=holder, freed=freed)


def advise(run: Invocation, messages: Sequence[Message]) -> None:
    role = run.args.role
    if lines := task_advice.lines(role, messages, _Commands(run)):
        run.output.note("tasks", "\n".join(lines), tasks=list(task_advice.offered(role, messages)))


def finishing(run: Invocation, seq: int | Blank) -> str:
    return task_advice.finishing(_Commands(run), seq)
