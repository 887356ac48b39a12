"""`land`: builds a batch, gates it, moves main and pushes, until nothing more can be done.

Each round starts from the records and from git, so recovering from a kill is the same as running.
"""

from collections.abc import Callable
from contextlib import suppress

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import (
    announcing,
    batching,
    branches,
    judging,
    moving,
    policy,
    prefixes,
    publishing,
    queue,
    returning,
    upstream,
)
from parley_client.lane.batching import Step
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Landing, Setback
from parley_client.lane.records import Book, Records, now
from parley_client.lane.settling import settle, settled
from parley_client.text.lists import named

Note = Callable[[str, str], None]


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
        self.judge = judging.Judge(records)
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
            moving.recover(self._root, self.records.directory)
        except moving.Blocked as error:
            raise ParleyError("waiting", str(error)) from None
        more = True
        while more:
            rules = policy.load(self._root)
            try:
                more = self._round(rules)
            finally:
                announcing.announce(self.records, lambda text: self._note("channel_behind", text))
                book = self.records.read()
                while self._unshown:
                    self._show(rules, book.get(self._unshown.pop(0)))
        if self._held:
            raise ParleyError("waiting", " ".join(dict.fromkeys(self._held.values())))

    def _round(self, rules: Policy) -> bool:
        """False once there is nothing more to do."""
        root = self._root
        with settled(self.records, rules) as book:
            tips = branches.tips(root)
            ready = [
                d for d in batching.admitted(root, book, tips, rules) if d.id not in self._held
            ]
        owed, main = upstream.is_owed(book, rules), tips[rules.main]
        if not (ready or owed):
            return False
        if policy.at(root, main) != rules:  # Main moved between the two looks.
            return True
        theirs = publishing.fetch(root, rules.remote, rules.main) if rules.remote else None
        base = upstream.base(self.records, book, rules, main, theirs)
        this = _Round(rules, main, theirs, base)
        if owed and base in (main, theirs):
            upstream.publish(self.records, rules, main, theirs)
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
                # First, or each blocked try would write the records and so wake `--watch` again.
                moving.check(self._root, state, rules.main, this.main, this.base)
                with self.records.editing() as book:
                    book.catch_ups.append(this.base)
            moving.move(self._root, state, rules.main, this.main, this.base, {})
        except moving.Blocked as error:
            self._hold(ready, str(error))
            raise ParleyError("waiting", str(error)) from None

    def _batch(self, this: _Round, ready: list[Delivery]) -> None:
        rules, judge = this.rules, self.judge
        # On a red main only a fix can land, and a batch would hide it.
        main_is_red = any(run.red for run in judge.runs(this.main, rules)[-1:])
        steps = batching.chain(self._root, this.main, ready[:1] if main_is_red else ready, rules)
        if isinstance(steps, Setback):
            self._send_back(rules, ready[0], steps)
            return
        self._note("gating", f"Gating {named([s.delivery.branch for s in steps])}.")
        green = prefixes.longest_green(
            len(steps), lambda length, tries: judge.passes(steps[length - 1].commit, rules, tries)
        )
        if green:
            self._land(this, steps[:green])
        if green == len(steps):
            return
        culprit = steps[green]
        if judge.passes(culprit.base, rules, 2):
            red = judge.runs(culprit.commit, rules)[-1]
            evidence = f"{red.excerpt}\nLog: {red.log}"
            setback = Setback("gate", f"red gate, {red.problem}", culprit.base, evidence)
            self._send_back(rules, culprit.delivery, setback)
        elif branches.tip(self._root, rules.main) == this.main:
            red = judge.runs(this.main, rules)[-1]
            why = f"{rules.main} itself is red: {red.problem} (log: {red.log}). Submit a fix."
            self._hold([culprit.delivery], why)

    def _land(self, this: _Round, steps: list[Step]) -> None:
        rules, records, new = this.rules, self.records, steps[-1].commit
        deliveries = [step.delivery for step in steps]
        try:
            # Under the lock, so that a cancel or a verdict comes wholly before the move or after.
            with settled(records, rules) as book:
                if not self._unchanged(book, rules, this.main, deliveries):
                    return
                self._begin(book, rules, steps)
                try:
                    tips = {each.branch: each.tip for each in deliveries}
                    if new != this.main:
                        moving.move(self._root, records.directory, rules.main, this.main, new, tips)
                finally:
                    settle(records, book, rules)
        except moving.Blocked as error:
            self._hold(self._in_the_way(this, steps), str(error))
            return
        if book.get(deliveries[0].id).state == "landed":
            self._held.clear()
            self.landed += len(steps)
            self._unshown += [each.id for each in deliveries]
            if rules.remote:
                upstream.publish(records, rules, new, this.theirs)

    def _begin(self, book: Book, rules: Policy, steps: list[Step]) -> None:
        runs = self.judge.runs(steps[-1].commit, rules)
        for step in steps:
            delivery = book.get(step.delivery.id)
            delivery.take("begin")
            delivery.landing = Landing(
                at=now(),
                base=steps[0].base if step.commit == step.base else step.base,
                commit=step.commit,
                main=steps[-1].commit,
                acceptance=queue.acceptance(delivery),
                gate_verified=runs[-1].verified,
                gate=judging.outcome(runs),
                flaky=len(runs) > 1,
                tree=runs[-1].tree,
                log=runs[-1].log,
            )
        self.records.save(book)

    def _in_the_way(self, this: _Round, steps: list[Step]) -> list[Delivery]:
        """The first delivery that the checkout blocks, so that the others can go ahead."""
        clear, state = 0, self.records.directory
        with suppress(moving.Blocked):
            for step in steps:
                moving.check(self._root, state, this.rules.main, this.main, step.commit)
                clear += 1
        return [step.delivery for step in steps[clear : clear + 1] or steps]

    def _send_back(self, rules: Policy, blamed: Delivery, setback: Setback) -> None:
        with settled(self.records, rules) as book:
            if not self._unchanged(book, rules, setback.base, [blamed]):
                return
            if setback.kind != "check":
                setback.met = returning.landings_met(
                    self._root, book, blamed.tip, setback.base, setback.paths
                )
            returning.send_back(self._root, book, book.get(blamed.id), setback)
        self.went_back += 1
        self._unshown.append(blamed.id)

    def _unchanged(self, book: Book, rules: Policy, main: str, judged: list[Delivery]) -> bool:
        """Whether what was judged still stands. If not, the next round builds anew."""
        tips = branches.tips(self._root)
        still = {(each.id, each.tip) for each in batching.admitted(self._root, book, tips, rules)}
        return tips.get(rules.main) == main and {(d.id, d.tip) for d in judged} <= still

    def _hold(self, deliveries: list[Delivery], why: str) -> None:
        with self.records.editing() as book:
            for delivery in (book.get(each.id) for each in deliveries):
                self._held[delivery.id] = why
                if delivery.held != why:
                    delivery.held = why
                    book.tell(f"{delivery.branch} has to wait. {why}")
