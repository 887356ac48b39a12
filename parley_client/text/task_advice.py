"""What a reader should do about its tasks, for a model that knows nothing else."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from parley_client.store.records import OFFERS, Message, TaskInfo
from parley_client.store.tasks import CLAIMED, DONE, DROPPED, NEW, OPEN, WAITING
from parley_client.text.command_lines import Blank
from parley_client.text.headers import numbered

_TAKEN = "taken"


class Calls(Protocol):
    """How one face writes the calls that are advised."""

    def show(self, seq: int | Blank) -> str: ...

    def send(self, **arguments: object) -> str: ...


def offered(role: str, messages: Iterable[Message]) -> dict[int, TaskInfo]:
    """By seq, the tasks that these messages give or offer to `role`."""
    return {
        task["seq"]: task
        for task in (message.get("task") for message in messages)
        if task
        and task["event"] in OFFERS
        # That a task is ready or released may also reach its sender, to whom it is only news.
        and not (task["event"] != NEW and task["from"] == role != task["holder"])
    }


def lines(role: str, messages: Sequence[Message], calls: Calls) -> list[str]:
    groups: dict[str, list[int]] = {CLAIMED: [], OPEN: [], WAITING: [], _TAKEN: []}
    for seq, task in offered(role, messages).items():
        is_taken = task["holder"] not in (None, role) or task["state"] in (DONE, DROPPED)
        groups[_TAKEN if is_taken else task["state"]].append(seq)
    printed = {message["seq"] for message in messages}

    found = []
    if seqs := [seq for seq in groups[CLAIMED] + groups[OPEN] if seq not in printed]:
        found.append(f"To read {_tasks(seqs)}: {calls.show(_one_of(seqs))}")
    if seqs := groups[CLAIMED]:
        found.append(f"You hold {_tasks(seqs)}. Do the work now. {finishing(calls, _one_of(seqs))}")
    if seqs := groups[OPEN]:
        claim, finish = calls.send(ack=_one_of(seqs), text="Mine"), finishing(calls, _one_of(seqs))
        which = "it" if len(seqs) == 1 else "one"
        found += [
            f"Nobody holds {_tasks(seqs)} yet. Before you start on {which}, claim it: {claim}",
            f"If the claim is refused, leave that task. If not, do the work. {finish}",
        ]
    if seqs := groups[WAITING]:
        found.append(f"Do not start {_tasks(seqs)} yet. A message will say when to.")
    if seqs := groups[_TAKEN]:
        found.append(f"Leave {_tasks(seqs)}: held by another role, done or withdrawn.")
    return found


def finishing(calls: Calls, seq: int | Blank) -> str:
    return "When it is finished, run: " + calls.send(done=seq, text=Blank("'RESULT'"))


def _one_of(seqs: list[int]) -> int | Blank:
    return seqs[0] if len(seqs) == 1 else Blank("SEQ")


def _tasks(seqs: list[int]) -> str:
    return f"{'task' if len(seqs) == 1 else 'tasks'} {numbered(seqs)}"
