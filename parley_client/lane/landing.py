"""`land`: builds a batch, gates it, moves main and pushes, until nothing more can be done.

It works in rounds, and a round does the first of these that applies:

1. Push the landings that the remote lacks, unless it has also moved on.
2. Take in the remote's new commits, gated like any others.
3. Merge the admitted deliveries into a batch and gate its end. Land the longest green part, and
   send back the delivery that follows it.

No lock on the records is held while a gate runs, so anything may change meanwhile. Before a round
lands or blames a delivery it checks, under the lock, that what it judged still stands. Each round
starts from the records and from git, so recovering from a kill is the same as running.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import batches, gate, policy, queue, setbacks
from parley_client.lane.batches import Merge
from parley_client.lane.git import branches, merges, moves, remote
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Landing, Setback
from parley_client.lane.records import Book, Records, announce, now
from parley_client.lane.recovery import recovered, resolve_landings
from parley_client.text.lists import named

Note = Callable[[str, str], None]

# A `stat` of the records, which works on any file system and for sandboxed writers.
_POLL = 0.05
# A look at the branches, which can make a delivery ready without touching the records.
_LOOK = 5.0
# Between tries while something is in the way, doubling. Each try may ask the remote.
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 30.0


@attrs.frozen
class _Round:
    rules: Policy
    main: str
    theirs: str | None
    """Main on the remote."""
    base: str


class Lander:
    """For the holder of `Records.lane`. `show` gets each delivery that lands or goes back."""

    def __init__(
        self, records: Records, show: Callable[[Policy, Delivery], None], note: Note
    ) -> None:
        self.records = records
        self.judge = gate.Judge(records)
        self.landed = self.went_back = 0
        self._root = records.root
        self._show = show
        self._note = note
        self._held: dict[int, str] = {}
        self._unshown: list[int] = []

    def drain(self) -> None:
        """Raises ParleyError `waiting` if an admitted delivery has to stay in the queue."""
        self._held.clear()
        try:
            moves.recover(self._root, self.records.directory)
        except moves.Blocked as error:
            raise ParleyError("waiting", str(error)) from None
        more = True
        while more:
            rules = policy.load(self._root)
            try:
                more = self._round(rules)
            finally:
                announce(self.records, lambda text: self._note("channel_behind", text))
                book = self.records.read()
                while self._unshown:
                    self._show(rules, book.get(self._unshown.pop(0)))
        if self._held:
            raise ParleyError("waiting", " ".join(dict.fromkeys(self._held.values())))

    def _round(self, rules: Policy) -> bool:
        """False once there is nothing more to do."""
        root = self._root
        with recovered(self.records, rules) as book:
            tips = branches.tips(root)
            ready = [d for d in batches.admitted(root, book, tips, rules) if d.id not in self._held]
        owed, main = _is_push_owed(book, rules), tips[rules.main]
        if not (ready or owed):
            return False
        if policy.at(root, main) != rules:  # Main moved between the two looks.
            return True
        theirs = remote.fetch(root, rules.remote, rules.main) if rules.remote else None
        base = _base(self.records, book, rules, main, theirs)
        this = _Round(rules, main, theirs, base)
        if owed and base in (main, theirs):
            _publish(self.records, rules, main, theirs)
        elif base != main:
            self._catch_up(this, ready)
        else:
            self._batch(this, ready)
        return True

    def _catch_up(self, this: _Round, ready: list[Delivery]) -> None:
        """Take in the remote's commits, gated like any others, and their policy with them."""
        rules, name = this.rules, f"{this.rules.remote}/{this.rules.main}"
        if not self.judge.passes(this.base, rules, 2):
            red = self.judge.runs(this.base, rules)[-1]
            raise ParleyError(
                "waiting",
                f"{rules.main} is red with the commits of {name}: {red.problem} (log: {red.log}). "
                f"Mend it there, or take them in with: git pull {rules.remote} {rules.main}",
            )
        state = self.records.directory
        try:
            if this.base != this.theirs:
                # First, or each blocked try would write the records and so set off the next.
                moves.check(self._root, state, rules.main, this.main, this.base)
                with self.records.editing() as book:
                    book.catch_ups.append(this.base)
            moves.move(self._root, state, rules.main, this.main, this.base, {})
        except moves.Blocked as error:
            self._hold(ready, str(error))
            raise ParleyError("waiting", str(error)) from None

    def _batch(self, this: _Round, ready: list[Delivery]) -> None:
        rules, judge = this.rules, self.judge
        # On a red main only a fix can land, and a batch would hide it.
        main_is_red = any(run.red for run in judge.runs(this.main, rules)[-1:])
        batch = batches.chain(self._root, this.main, ready[:1] if main_is_red else ready, rules)
        if isinstance(batch, Setback):
            self._send_back(rules, ready[0], batch)
            return
        self._note("gating", f"Gating {named([merge.delivery.branch for merge in batch])}.")
        green = batches.longest_green(
            len(batch), lambda length, tries: judge.passes(batch[length - 1].commit, rules, tries)
        )
        if green:
            self._land(this, batch[:green])
        if green == len(batch):
            return
        culprit = batch[green]
        if judge.passes(culprit.base, rules, 2):
            red = judge.runs(culprit.commit, rules)[-1]
            evidence = f"{red.excerpt}\nLog: {red.log}"
            setback = Setback("gate", f"red gate, {red.problem}", culprit.base, evidence)
            self._send_back(rules, culprit.delivery, setback)
        elif branches.tip(self._root, rules.main) == this.main:
            red = judge.runs(this.main, rules)[-1]
            why = f"{rules.main} itself is red: {red.problem} (log: {red.log}). Submit a fix."
            self._hold([culprit.delivery], why)

    def _land(self, this: _Round, batch: list[Merge]) -> None:
        rules, records, new = this.rules, self.records, batch[-1].commit
        deliveries = [merge.delivery for merge in batch]
        try:
            # Under the lock, so that a cancel or a verdict comes wholly before the move or after.
            with recovered(records, rules) as book:
                if not self._unchanged(book, rules, this.main, deliveries):
                    return
                self._begin(book, rules, batch)
                try:
                    tips = {each.branch: each.tip for each in deliveries}
                    if new != this.main:
                        moves.move(self._root, records.directory, rules.main, this.main, new, tips)
                finally:
                    resolve_landings(records, book, rules)
        except moves.Blocked as error:
            self._hold(self._in_the_way(this, batch), str(error))
            return
        if book.get(deliveries[0].id).state == "landed":
            self._held.clear()
            self.landed += len(batch)
            self._unshown += [each.id for each in deliveries]
            if rules.remote:
                _publish(records, rules, new, this.theirs)

    def _begin(self, book: Book, rules: Policy, batch: list[Merge]) -> None:
        runs = self.judge.runs(batch[-1].commit, rules)
        for merge in batch:
            delivery = book.get(merge.delivery.id)
            delivery.take("begin")
            delivery.landing = Landing(
                at=now(),
                base=batch[0].base if merge.commit == merge.base else merge.base,
                commit=merge.commit,
                main=batch[-1].commit,
                acceptance=queue.acceptance(delivery),
                gate_verified=runs[-1].verified,
                gate=gate.outcome(runs),
                flaky=len(runs) > 1,
                tree=runs[-1].tree,
                log=runs[-1].log,
            )
        self.records.save(book)

    def _in_the_way(self, this: _Round, batch: list[Merge]) -> list[Delivery]:
        """The first delivery that the checkout blocks, so that the others can go ahead."""
        clear, state = 0, self.records.directory
        with suppress(moves.Blocked):
            for merge in batch:
                moves.check(self._root, state, this.rules.main, this.main, merge.commit)
                clear += 1
        return [merge.delivery for merge in batch[clear : clear + 1] or batch]

    def _send_back(self, rules: Policy, blamed: Delivery, setback: Setback) -> None:
        with recovered(self.records, rules) as book:
            if not self._unchanged(book, rules, setback.base, [blamed]):
                return
            if setback.kind != "check":
                setback.met = setbacks.landings_met(
                    self._root, book, blamed.tip, setback.base, setback.paths
                )
            setbacks.send_back(self._root, book, book.get(blamed.id), setback)
        self.went_back += 1
        self._unshown.append(blamed.id)

    def _unchanged(self, book: Book, rules: Policy, main: str, judged: list[Delivery]) -> bool:
        """Whether what was judged still stands. If not, the next round builds anew."""
        tips = branches.tips(self._root)
        still = {(each.id, each.tip) for each in batches.admitted(self._root, book, tips, rules)}
        return tips.get(rules.main) == main and {(d.id, d.tip) for d in judged} <= still

    def _hold(self, deliveries: list[Delivery], why: str) -> None:
        with self.records.editing() as book:
            for delivery in (book.get(each.id) for each in deliveries):
                self._held[delivery.id] = why
                if delivery.held != why:
                    delivery.held = why
                    book.tell(f"{delivery.branch} has to wait. {why}")


def _base(records: Records, book: Book, rules: Policy, main: str, theirs: str | None) -> str:
    """Main, with whatever the remote has beyond it. `theirs` is the remote's main."""
    root, name = records.root, f"{rules.remote}/{rules.main}"
    if theirs is None or theirs == main:
        return main
    if (
        (last := book.last_pushed())
        and merges.contains(root, main, last.main)
        and not merges.contains(root, theirs, last.main)
    ):
        raise ParleyError(
            "remote_moved",
            f"{name} was rewound past the landing {last.main[:12]}. Drop that from "
            f"{rules.main} too, or put it back with: git push {rules.remote} {rules.main}",
        )
    if merges.contains(root, main, theirs):
        return main
    if merges.contains(root, theirs, main):
        return theirs
    merged = merges.merge(root, main, theirs, rules.merge_message(name))
    if isinstance(merged, merges.Conflict):
        raise ParleyError(
            "remote_moved",
            f"{rules.main} conflicts with {name}. Where it is checked out, run: "
            f"git pull --no-rebase {rules.remote} {rules.main}",
        )
    return merged


def _is_push_owed(book: Book, rules: Policy) -> bool:
    landings = (each.landing for each in book.deliveries if each.state == "landed")
    return bool(rules.remote) and any(landing and not landing.published for landing in landings)


def _publish(records: Records, rules: Policy, main: str, theirs: str | None) -> bool:
    """Push and read back. False if the remote has moved on from `theirs`."""
    assert rules.remote
    try:
        remote.push(records.root, rules.remote, rules.main, main, theirs)
    except ParleyError as error:
        if error.code == "remote_moved" and remote.read(
            records.root, rules.remote, rules.main
        ) not in (theirs, None):
            return False
        raise
    with records.editing() as book:
        for delivery in book.deliveries:
            if delivery.state == "landed" and delivery.landing:
                delivery.landing.published = True
        book.tell(f"{rules.remote} has {rules.main} at {main[:12]}.")
    return True


def keep_landing(lander: Lander, report: Callable[[ParleyError], None]) -> NoReturn:
    """Drains the queue whenever it changes."""
    said, retry = "", _FIRST_RETRY
    while True:
        seen = _situation(lander.records)
        try:
            lander.drain()
        except ParleyError as error:
            if error.message != said:
                report(error)
            said, timeout, retry = error.message, retry, min(retry * 2, _LONGEST_RETRY)
        else:
            said, timeout, retry = "", float("inf"), _FIRST_RETRY
        if _changes(lander.records, seen, timeout):
            lander.judge.forget_reds()


def _changes(records: Records, seen: object, timeout: float) -> bool:
    deadline, stamp, looked = time.monotonic() + timeout, None, float("-inf")
    while time.monotonic() < deadline:
        current = _stamp(records)
        if current != stamp or time.monotonic() > looked + _LOOK:
            stamp, looked = current, time.monotonic()
            if _situation(records) != seen:
                return True
        time.sleep(_POLL)
    return False


def _stamp(records: Records) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = records.file.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _situation(records: Records) -> object:
    """All that decides what is admitted, and none of what a fruitless try writes."""
    deliveries = [each for each in records.read().deliveries if each.is_open]
    tips = branches.tips(records.root) if deliveries else {}
    with suppress(ParleyError):
        main = tips.get(policy.load(records.root).main) if deliveries else None
        return main, [(d.id, d.at, d.state, d.review, tips.get(d.branch)) for d in deliveries]
    return None
