"""What a transcript's records mean for its tasks. No I/O.

How it works. A record that bears on a task holds an *event* under the key `task`. The `Table` is
what replaying those events in order gives. Each event moves one task:

    event     from                      to
    new       (nothing)                 waiting, if tasks that it comes after are not done;
                                        else claimed, if it is sent to one role; else open
    ready     waiting                   claimed, if it has a holder; else open
    claim     open                      claimed
    done      any                       done, and no other task waits for it any more
    release   open, claimed or done     open, for any role; those that still wait and come
                                        after it wait for it again
              waiting                   the same, but it waits on while the event names tasks

An event that fits no row changes nothing. Who may cause which event is checked before it is
written, in `operations/tasks.py`.

Only its own `ready` event ends a task's wait, and that record is also the message that wakes its
holder. So the two cannot come apart, and a task that waits for nothing is *due* such a record.

A dropped task has no `new` event, so it is in no table. It is never done, and others wait on.
"""

from collections.abc import Iterable
from typing import NamedTuple

from parley_client.store.names import is_name
from parley_client.store.records import MAX_AFTER, Record

WAITING, OPEN, CLAIMED, DONE = "waiting", "open", "claimed", "done"
DROPPED = "dropped"  # No table holds it. It is only said of a record that outlived its task.

NEW, READY, CLAIM, RELEASE = "new", "ready", "claim", "release"
_EVENTS = (NEW, READY, CLAIM, DONE, RELEASE)


class Task(NamedTuple):
    seq: int
    sender: str
    holder: str | None
    state: str
    changed: int
    """The seq of the last record that gave, claimed or released it."""
    waits_for: tuple[int, ...] = ()
    released: bool = False
    """Any role may claim it, whoever it was sent to."""
    after: tuple[int, ...] = ()
    """While it waits, all that it comes after. One of them that is done may be reopened."""


class Event(NamedTuple):
    kind: str
    seq: int
    """Of its own record."""
    task: int
    role: str
    """Who wrote the record."""
    given_to: str | None
    after: tuple[int, ...]
    waits_for: tuple[int, ...]
    """The tasks that were not done when the record was written."""


def event_in(seq: int, record: Record) -> Event | None:
    """Anyone can edit a transcript, so a value that makes no sense is no event."""
    stored, role, to = record.get("task"), record.get("from"), set(record.get("to") or ())
    if not isinstance(stored, dict) or (kind := stored.get("event")) not in _EVENTS:
        return None
    task = seq if kind == NEW else stored.get("of")
    if type(task) is not int or not (kind == NEW or 0 < task < seq):
        return None
    if not (role and (kind == READY or is_name(role))):
        return None
    only = to.pop() if len(to) == 1 and not record.get("broadcast") else None
    after, waits_for = _earlier(stored.get("after"), task), _earlier(stored.get("waits"), task)
    return Event(kind, seq, task, role, only if is_name(only) else None, after, waits_for)


def _earlier(seqs: object, than: int) -> tuple[int, ...]:
    listed = seqs[:MAX_AFTER] if isinstance(seqs, list) else ()
    return tuple(each for each in listed if type(each) is int and 0 < each < than)


class Table:
    """Unless it is to keep them, it forgets done tasks, and so does not grow with history."""

    def __init__(self, tasks: Iterable[Task] = (), *, keeps_done: bool = False) -> None:
        self.tasks = {task.seq: task for task in tasks}
        self._keeps_done = keeps_done
        # For each task, the waiting ones that come after it. It saves a search at each `done`.
        self._followers: dict[int, set[int]] = {}
        for task in self.tasks.values():
            if task.after or task.waits_for:
                self._follow(task)

    def apply(self, event: Event) -> None:
        """Before the release of a done task that was forgotten, call `recall`."""
        task = self.tasks.get(event.task)
        if event.kind == NEW:
            state = _state(event.given_to, event.waits_for)
            new = Task(event.seq, event.role, event.given_to, state, event.seq, event.waits_for)
            self._put(new._replace(after=event.after) if event.waits_for else new)
        elif event.kind == DONE:
            self._set_awaited(event.task, False)
            self._remove(event.task)
            if task and self._keeps_done:
                self._put(Task(task.seq, task.sender, event.role, DONE, task.changed))
        elif event.kind == RELEASE:
            self._set_awaited(event.task, True)
            if task:
                state = _state(None, event.waits_for)
                free = Task(task.seq, task.sender, None, state, event.seq, event.waits_for, True)
                self._put(free._replace(after=task.after) if event.waits_for else free)
        elif task and (event.kind, task.state) == (READY, WAITING):
            state = _state(task.holder, ())
            self._put(task._replace(state=state, changed=event.seq, waits_for=(), after=()))
        elif task and (event.kind, task.state) == (CLAIM, OPEN):
            self._put(task._replace(state=CLAIMED, holder=event.role, changed=event.seq))

    def recall(self, new: Event) -> None:
        """Put a done task back, from its `new` event."""
        self._put(Task(new.seq, new.role, None, DONE, new.seq))

    def waiting_for(self, seq: int) -> list[Task]:
        followers = (self.tasks[each] for each in sorted(self._followers.get(seq, ())))
        return [task for task in followers if seq in task.waits_for]

    def due(self) -> list[Task]:
        return sorted(t for t in self.tasks.values() if t.state == WAITING and not t.waits_for)

    def _set_awaited(self, seq: int, is_awaited: bool) -> None:
        for each in list(self._followers.get(seq, ())):
            task = self.tasks[each]
            waits = {*task.waits_for, seq} if is_awaited else {*task.waits_for} - {seq}
            self._put(task._replace(waits_for=tuple(sorted(waits))))

    def _put(self, task: Task) -> None:
        self._remove(task.seq)
        self.tasks[task.seq] = task
        self._follow(task)

    def _follow(self, task: Task) -> None:
        for seq in {*task.after, *task.waits_for}:
            self._followers.setdefault(seq, set()).add(task.seq)

    def _remove(self, seq: int) -> None:
        task = self.tasks.pop(seq, None)
        for each in {*task.after, *task.waits_for} if task else ():
            followers = self._followers.get(each, set())
            followers.discard(seq)
            if not followers:
                self._followers.pop(each, None)


def _state(holder: str | None, waits_for: tuple[int, ...]) -> str:
    if waits_for:
        return WAITING
    return CLAIMED if holder else OPEN
