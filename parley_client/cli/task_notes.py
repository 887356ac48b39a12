"""What `send` and `recv` say about tasks. It must be enough for a model that knows nothing else."""

from collections.abc import Iterable

from parley_client.cli.invocation import Invocation
from parley_client.store.records import Message, TaskInfo
from parley_client.store.tasks import (
    CLAIM,
    CLAIMED,
    DONE,
    DROPPED,
    NEW,
    OPEN,
    READY,
    RELEASE,
    WAITING,
)
from parley_client.text import command_lines
from parley_client.text.command_lines import SHOWN_WHOLE, Blank
from parley_client.text.headers import numbered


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
        text += f" Now ready: {numbered(freed)}."
    run.output.note("task", text, task=seq, state=task["state"], holder=holder, freed=freed)


def advise(run: Invocation, messages: Iterable[Message]) -> None:
    """Tell the reader of these messages what to do about each task among them."""
    role = run.args.role
    offered: dict[int, TaskInfo] = {}
    printed = set()
    for message in messages:
        task = message.get("task")
        if task and task["event"] in (NEW, READY, RELEASE):
            printed.add(message["seq"])
            is_senders_news = task["event"] == READY and task["from"] == role != task["holder"]
            if not is_senders_news:
                offered[task["seq"]] = task
    groups: dict[str, list[int]] = {}
    for seq, task in offered.items():
        is_taken = task["holder"] not in (None, role) or task["state"] in (DONE, DROPPED)
        groups.setdefault("taken" if is_taken else task["state"], []).append(seq)

    lines = []
    if unseen := [n for n in groups.get(CLAIMED, []) + groups.get(OPEN, []) if n not in printed]:
        show = command_lines.command(
            "messages show", run.args.channel, _one_of(unseen), max_bytes=SHOWN_WHOLE
        )
        lines.append(f"To read {_tasks(unseen)}: {show}")
    if seqs := groups.get(CLAIMED):
        lines.append(f"You hold {_tasks(seqs)}. Do the work now. {finishing(run, _one_of(seqs))}")
    if seqs := groups.get(OPEN):
        claim = _send(run, ack=_one_of(seqs), text="Mine")
        lines += [
            f"Nobody holds {_tasks(seqs)} yet. Before you start on one, claim it: {claim}",
            f"If the claim is refused, leave that task. If not, do the work. "
            f"{finishing(run, _one_of(seqs))}",
        ]
    if seqs := groups.get(WAITING):
        lines.append(f"Do not start {_tasks(seqs)} yet. A message will say when to.")
    if seqs := groups.get("taken"):
        lines.append(f"Leave {_tasks(seqs)}: held by another role, or over.")
    if lines:
        run.output.note("tasks", "\n".join(lines), tasks=list(offered))


def finishing(run: Invocation, seq: int | Blank) -> str:
    return "When it is finished, run: " + _send(run, done=seq, text=Blank("'RESULT'"))


def _send(run: Invocation, **arguments: object) -> str:
    args = run.args
    return command_lines.command("send", args.channel, role=args.role, sid=args.sid, **arguments)


def _one_of(seqs: list[int]) -> int | Blank:
    return seqs[0] if len(seqs) == 1 else Blank("SEQ")


def _tasks(seqs: list[int]) -> str:
    return f"{'task' if len(seqs) == 1 else 'tasks'} {numbered(seqs)}"
