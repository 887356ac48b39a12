"""Landing where the lane pushes main: builds a batch, gates it, moves main and pushes.

A round does the first of these that applies:

1. Push the landings that the remote lacks, unless it has also moved on.
2. Take in the remote's new commits, gated like any others. Unpushed landings that cannot be joined
   with them go back into the queue first.
3. Merge the admitted deliveries into a batch and gate its end. Land the longest green part, and
   send back the delivery that follows it.
"""

import re
from contextlib import suppress
from pathlib import Path

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import batches, gate, policy, requeueing, unlanded
from parley_client.lane.batches import Merge
from parley_client.lane.git import branches, merges, moves, remote
from parley_client.lane.lander import Lander
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book, Records
from parley_client.lane.recovery import recovered, resolve_landings
from parley_client.text.lists import named

# How git reports a server's rule, as opposed to a failed lock or a full disk. With Gitea and GitLab
# a hook declines the push. GitHub names a protected branch or a rule violation.
_REFUSAL = re.compile(r"\[remote rejected\] \S+ -> \S+ \([^)]*(declined|protected|not permitted)")


@attrs.frozen
class _Round:
    rules: Policy
    main: str
    theirs: str | None
    """Main on the remote."""
    base: str


class Rounds:
    def __init__(self, lander: Lander) -> None:
        self._lander = lander
        self.records, self.judge, self._root = lander.records, lander.judge, lander.root

    def round(self, rules: Policy) -> bool:
        """False once there is nothing more to do."""
        root = self._root
        book, tips, ready = self._lander.ready(rules)
        main = tips[rules.main]
        owed = _owed(root, book, main) if rules.remote else []
        if not (ready or owed):
            return False
        if policy.at(root, main) != rules:  # Main moved between the two looks.
            return True
        theirs = remote.fetch(root, rules.remote, rules.main) if rules.remote else None
        base = _base(root, book, rules, main, theirs, owed)
        if base is None:
            why = f"{rules.remote}/{rules.main} has moved on"
            return self._lander.requeue(rules, why)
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
                f"{gate.advice(self._root, rules, red)} "
                f"To take them in as they are: git pull {rules.remote} {rules.main}",
            )
        state = self.records.directory
        try:
            if this.base != this.theirs and rules.strategy == "merge":
                # First, or each blocked try would write the records and so set off the next.
                moves.check(self._root, state, rules.main, this.main, this.base)
                with self.records.editing() as book:
                    book.catch_ups.append(this.base)
            moves.move(self._root, state, rules.main, this.main, this.base, {}, back=True)
        except moves.Blocked as error:
            self._lander.hold(ready, str(error))
            raise ParleyError("waiting", str(error)) from None
        if self.judge.skips(rules):
            self._lander.note("gate_skipped", f"Skipped the gate for the commits of {name}.")

    def _batch(self, this: _Round, ready: list[Delivery]) -> None:
        rules, judge = this.rules, self.judge
        # On a red main only a fix can land, and a batch would hide it.
        main_is_red = any(run.red for run in judge.runs(this.main, rules)[-1:])
        batch = batches.chain(self._root, this.main, ready[:1] if main_is_red else ready, rules)
        if isinstance(batch, Setback):
            self._lander.send_back(rules, ready[0], batch)
            return
        names = named([merge.delivery.branch for merge in batch])
        if judge.skips(rules):
            self._lander.note("gate_skipped", f"Skipping the gate for {names}.")
        else:
            self._lander.note("gating", f"Gating {names}.")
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
            self._lander.send_back(rules, culprit.delivery, setback)
        elif branches.tip(self._root, rules.main) == this.main:
            red = judge.runs(this.main, rules)[-1]
            why = f"{rules.main} itself is red: {red.problem} (log: {red.log})."
            self._lander.hold([culprit.delivery], f"{why} {gate.advice(self._root, rules, red)}")

    def _land(self, this: _Round, batch: list[Merge]) -> None:
        rules, records, new = this.rules, self.records, batch[-1].commit
        deliveries = [merge.delivery for merge in batch]
        try:
            # Under the lock, so that a cancel or a verdict comes wholly before the move or after.
            with recovered(records, rules) as book:
                if not self._lander.unchanged(book, rules, this.main, deliveries):
                    return
                self._begin(book, rules, batch)
                try:
                    submitted = {(each.branch, each.tip) for each in deliveries}
                    tips = dict(submitted & branches.tips(self._root).items())
                    if new != this.main:
                        moves.move(self._root, records.directory, rules.main, this.main, new, tips)
                finally:
                    resolve_landings(records, book, rules)
        except moves.Blocked as error:
            self._lander.hold(self._in_the_way(this, batch), str(error))
            return
        if book.get(deliveries[0].id).state == "landed":
            self._lander.held.clear()
            self._lander.count_landed(deliveries)
            if rules.remote:
                _publish(records, rules, new, this.theirs)

    def _begin(self, book: Book, rules: Policy, batch: list[Merge]) -> None:
        for merge in batch:
            delivery = book.get(merge.delivery.id)
            delivery.take("begin")
            delivery.landing = self._lander.record(rules, merge, batch)
        self.records.save(book)

    def _in_the_way(self, this: _Round, batch: list[Merge]) -> list[Delivery]:
        """The first delivery that the checkout blocks, so that the others can go ahead."""
        clear, state = 0, self.records.directory
        with suppress(moves.Blocked):
            for merge in batch:
                moves.check(self._root, state, this.rules.main, this.main, merge.commit)
                clear += 1
        return [merge.delivery for merge in batch[clear : clear + 1] or batch]


def _base(
    root: Path, book: Book, rules: Policy, main: str, theirs: str | None, owed: list[Delivery]
) -> str | None:
    """Main, with whatever the remote has beyond it. None if `owed` must first be taken back."""
    name = f"{rules.remote}/{rules.main}"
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
    owed = [d for d in owed if d.landing and not merges.contains(root, theirs, d.landing.commit)]
    if rules.strategy == "merge":
        merged = merges.merge(root, main, theirs, rules.merge_message(name))
        if isinstance(merged, str):
            return merged
        # These would never be pushed as they are: they were refused, or went in by another way.
        if any(d.held or unlanded.has_landed(root, book, theirs, d.tip) for d in owed):
            return None
        if not owed and unlanded.has_landed(root, book, theirs, main):
            return theirs
    elif owed:
        return None
    elif not (rebuilt := requeueing.on_top_of(root, book, main, theirs)).left:
        return rebuilt.tip
    how = "--no-rebase" if rules.strategy == "merge" else "--rebase"
    fixes = [f"Where it is checked out, run: git pull {how} {rules.remote} {rules.main}"]
    if owed:
        fixes.insert(
            0, "`parley lane requeue` leaves that to the producers. Or resolve it yourself."
        )
    raise ParleyError("remote_moved", " ".join([f"{rules.main} conflicts with {name}.", *fixes]))


def _owed(root: Path, book: Book, main: str) -> list[Delivery]:
    """The landings that a push of main would carry. Someone may have reset or rebased main."""
    unpushed = requeueing.unpushed(book.deliveries)
    return [each for each in unpushed if requeueing.is_on(root, book, main, each)]


def _publish(records: Records, rules: Policy, main: str, theirs: str | None) -> None:
    """Push and read back. If the remote has moved on from `theirs`, the next round meets that."""
    assert rules.remote
    root = records.root
    try:
        remote.push(root, rules.remote, rules.main, main, theirs)
    except ParleyError as error:
        if error.code == "remote_moved":
            if remote.read(root, rules.remote, rules.main) not in (theirs, None):
                return
        elif _REFUSAL.search(error.message):
            raise _refused(records, rules, error) from error
        raise
    with records.editing() as book:
        for delivery in _owed(root, book, main):
            assert delivery.landing
            delivery.landing.published, delivery.held = True, ""
        book.tell(f"{rules.remote} has {rules.main} at {main[:12]}.")


def _refused(records: Records, rules: Policy, error: ParleyError) -> ParleyError:
    """Also puts it on record, since nobody may be reading what a watching `land` prints."""
    why = (
        f"{rules.remote} refuses pushes to {rules.main}. If that branch is protected, set "
        f'"publish": "pull-request" in {policy.FILE}, and take the unpushed landings back into '
        "the queue with: parley lane requeue"
    )
    with records.editing() as book:
        owed = requeueing.unpushed(book.deliveries)
        if not any(each.held for each in owed):
            book.tell(why)
        for delivery in owed:
            delivery.held = why
    return ParleyError(error.code, f"{error.message.rstrip('.')}. {why}")
