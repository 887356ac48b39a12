"""Who may do what to a task, and listing tasks. `store/tasks.py` says what each event does."""

import time
from typing import TypedDict

from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import TRANSCRIPT, Store
from parley_client.store.records import Record
from parley_client.store.roster import HUMAN, Claim
from parley_client.store.tasks import CLAIM, DONE, NEW, OPEN, RELEASE, WAITING, Task
from parley_client.text.headers import numbered

_TITLE = 80  # Characters.

Listed = TypedDict(
    "Listed",
    {
        "channel": str,
        "seq": int,
        "from": str,
        "holder": str | None,
        "state": str,
        "age": int,  # Seconds since it was sent.
        "title": str,  # The start of its first line.
        "waitsFor": list[int],
    },
)


class Tasks(TypedDict):
    tasks: list[Listed]
    unreadable: list[str]


class Released(TypedDict):
    task: int
    seq: int
    """Of the message that tells of it, which `wake` should follow."""
    state: str


def listed(files: ChannelFiles) -> list[Listed]:
    """The tasks that are not done."""
    return _rows(files, files.tasks())


def tasks_list(store: Store, *, channel: str | None = None, done_too: bool = False) -> Tasks:
    """Of one channel, or of all. No read position moves."""
    found: Tasks = {"tasks": [], "unreadable": []}
    for name in store.channel_names(TRANSCRIPT) if channel is None else [channel]:
        try:
            with open_channel(store, name) as files:
                tasks = files.tasks()
                if done_too:
                    tasks = sorted(files.transcript.tasks.whole_table().tasks.values())
                found["tasks"] += _rows(files, tasks)
        except ParleyError:
            if channel is not None:
                raise
            found["unreadable"].append(name)  # One planted symlink must not hide the others.
    return found


def _rows(files: ChannelFiles, tasks: list[Task]) -> list[Listed]:
    transcript, now = files.transcript, time.time()
    rows: list[Listed] = []
    for task in tasks:
        seq, record = transcript.record_at(max(transcript.index.position_after(task.seq) - 1, 0))
        if seq == task.seq and not records.is_dropped(record):  # Possible since the table was read.
            sent_at = records.epoch_seconds(record.get("ts") or "") or now
            rows.append(
                {
                    "channel": files.name,
                    "seq": seq,
                    "from": task.sender,
                    "holder": task.holder,
                    "state": task.state,
                    "age": max(0, int(now - sent_at)),
                    "title": _title(record.get("text") or ""),
                    "waitsFor": list(task.waits_for),
                }
            )
    return rows


def _title(text: str) -> str:
    line = text.lstrip()[: _TITLE + 1].split("\n")[0].rstrip()
    return line if len(line) <= _TITLE else line[: _TITLE - 1] + "…"


def tasks_release(
    store: Store, *, channel: str, seq: int, role: str, sid: str, id: str
) -> Released:
    """Open a task to any role. It stops waiting for tasks that were dropped, but not for others."""
    records.check_id(id)
    with open_channel(store, channel, "write") as files:
        files.load_tasks()
        if earlier := files.transcript.with_id(role, id):
            info = earlier.get("task")
            if not info or (info["event"], info["seq"]) != (RELEASE, seq):
                raise ParleyError(
                    "id_conflict", f"That `id` belongs to #{earlier['seq']}. Use a new id."
                )
            files.transcript.confirm()
            return {"task": seq, "seq": earlier["seq"], "state": info["state"]}
        files.roster.require(role, sid)
        task = _task(files, seq)
        _check_release(files, task, role)
        waits = [each for each in task.waits_for if each in files.transcript.tasks.table().tasks]
        record: Record = {"ts": records.timestamp(), "from": role, "sid": sid}
        record["task"] = {"event": RELEASE, "of": seq} | ({"waits": waits} if waits else {})
        text = f"Task #{seq} is released" + (f" from {task.holder}." if task.holder else ".")
        # Named, since a broadcast may miss the person.
        record["to"] = sorted({task.sender, task.holder or task.sender})
        if waits:  # Only those who lose by it need to know as yet.
            record["text"] = f"{text} Any role may claim it after {numbered(waits)}."
        else:
            record |= {"text": f"{text} Any role may claim it.", "broadcast": True}
        return {"task": seq, "seq": files.append(record, id), "state": WAITING if waits else OPEN}


def _check_release(files: ChannelFiles, task: Task, role: str) -> None:
    holder = files.transcript.tasks.finisher(task.seq) if task.state == DONE else task.holder
    allowed = list(dict.fromkeys(filter(None, [holder, task.sender, files.roster.owner, HUMAN])))
    if role not in allowed:
        raise ParleyError(
            "not_own_task", f"Only these roles may release task #{task.seq}: {', '.join(allowed)}."
        )
    envelope = files.transcript.index.envelope_at(files.position_of(task.seq))
    if task.state == OPEN and (task.released or (envelope and envelope.broadcast)):
        raise ParleyError("task_open", f"Task #{task.seq} is already open to any role.")


def new_event(files: ChannelFiles, after: list[int]) -> Record:
    """What makes a message a task."""
    waits = [seq for seq in after if _task(files, seq).state != DONE]
    fields = {"event": NEW, "after": after, "waits": waits}
    return {key: value for key, value in fields.items() if value}


def acknowledge(files: ChannelFiles, claim: Claim, seq: int) -> Record:
    """The recipient, and any event, of an acknowledgement of a task or of a record about one."""
    event = files.transcript.tasks.event_at(seq)
    if event and event.kind != NEW:
        # It must neither claim unawares, nor leave its sender believing that it has claimed.
        task = files.transcript.tasks.find(event.task)
        if not task or task.holder != claim.role:
            raise ParleyError(
                "bad_ack",
                f"#{seq} only tells of task #{event.task}, and needs no acknowledgement. To claim "
                f"the task, use `ack` {event.task}.",
            )
        seq = event.task
    task = _workable(files, claim, seq)
    claiming = {} if task.holder else {"task": {"event": CLAIM, "of": seq}}
    return {"to": [task.sender], **claiming}


def finish(files: ChannelFiles, claim: Claim, seq: int) -> tuple[Task, list[int]]:
    """The task, if this role may finish it, and those that wait for nothing else."""
    task = _workable(files, claim, seq)
    followers = files.transcript.tasks.table().waiting_for(seq)
    return task, [each.seq for each in followers if {*each.waits_for} == {seq}]


def tell_of_drop(files: ChannelFiles, seq: int, role: str | None) -> list[int]:
    """Tell all but `role` what dropping a message means for them. Returns the seqs that do.

    It comes before the drop, after which a repeat could no longer learn who held the task.
    """
    table = files.transcript.tasks.table()
    task = table.tasks.get(seq)
    if task is None:
        return []
    texts: dict[str, list[str]] = {}
    for each in (task.holder, task.sender):
        if each and each != role:
            texts[each] = [f"Task #{seq} is withdrawn, so no work on it is needed."]
    followers: dict[str, list[int]] = {}
    for follower in table.waiting_for(seq):
        followers.setdefault(follower.sender, []).append(follower.seq)
    for sender, seqs in followers.items():
        texts.setdefault(sender, [f"Task #{seq} is withdrawn."]).append(
            f"You sent {numbered(seqs)} to come after it. Such a task goes on waiting until you "
            "release it, which lets any role claim it, or drop it."
        )
    told = [
        files.tell([each], " ".join(parts), f"dropped-{seq}-{each}")
        for each, parts in texts.items()
    ]
    return list(filter(None, told))


def _task(files: ChannelFiles, seq: int) -> Task:
    files.position_of(seq)
    files.free_due_tasks()
    if task := files.transcript.tasks.find(seq):
        return task
    event = files.transcript.tasks.event_at(seq)
    about = f" It only tells of task #{event.task}." if event else ""
    raise ParleyError("not_a_task", f"#{seq} of {files.name} is not a task.{about}")


def _workable(files: ChannelFiles, claim: Claim, seq: int) -> Task:
    """The task, if this role holds it or may claim it now."""
    task = _task(files, seq)
    if task.state == DONE:
        by = files.transcript.tasks.finisher(seq) or "its holder"
        raise ParleyError("task_done", f"Task #{seq} is already done: {by} finished it.")
    if task.holder not in (None, claim.role):
        raise ParleyError("task_held", f"Task #{seq} is held by {task.holder}. Leave it to them.")
    envelope = files.transcript.index.envelope_at(files.position_of(seq))
    if not (task.holder or task.released or (envelope and claim.receives(envelope))):
        raise ParleyError("not_own_task", f"Task #{seq} is not addressed to {claim.role}.")
    if task.state == WAITING:
        raise ParleyError(
            "task_waiting",
            f"Task #{seq} still waits for {numbered(task.waits_for)}. Do not start it: a message "
            "will say when it is ready.",
        )
    return task
