"""What one `land` has judged and done, whichever way its policy publishes.

No lock on the records is held while a gate runs, so anything may change meanwhile. Before a round
lands or blames a delivery it checks, under the lock, that what it judged is `unchanged`.
"""

from collections.abc import Callable
from typing import Literal

import attrs

from parley_client.errors import ParleyError
from parley_client.lane import batches, gate, kept_tips, queue, requeueing, setbacks
from parley_client.lane.batches import Merge
from parley_client.lane.git import branches, moves
from parley_client.lane.policy import Policy
from parley_client.lane.queue import Delivery, Landing, Setback
from parley_client.lane.records import Book, Records, announce, now
from parley_client.lane.recovery import recovered
from parley_client.text.lists import named

Note = Callable[[str, str], None]

SKIPPED = "gate skipped (--gate-mode none)"


class Waits(Exception):
    """Why a pull request can go no further now. It ends "waits for ...".

    `on` is who has to act: the forge and its checks, a person, whoever merges in the lane's place,
    or nobody but the delivery beneath it.
    """

    def __init__(
        self, what: str, on: Literal["forge", "person", "merger", "stack"] = "forge"
    ) -> None:
        super().__init__(what)
        self.what, self.on = what, on


class _Judge(gate.Judge):
    """Asked to go ungated, it runs no gate under a policy that allows that."""

    def __init__(self, records: Records, ungated: bool) -> None:
        super().__init__(records)
        self.ungated = ungated

    def skips(self, rules: Policy) -> bool:
        return self.ungated and rules.allow_ungated

    def passes(self, commit: str, rules: Policy, tries: int) -> bool:
        return super().passes(commit, self._applied(rules), tries)

    def runs(self, commit: str, rules: Policy) -> list[gate.Receipt]:
        return super().runs(commit, self._applied(rules))

    def outcome(self, commit: str, rules: Policy) -> str:
        return SKIPPED if self.skips(rules) else gate.outcome(self.runs(commit, rules))

    def _applied(self, rules: Policy) -> Policy:
        return attrs.evolve(rules, gate=[]) if self.skips(rules) else rules


class Lander:
    """For the holder of `Records.lane`. `show` gets each delivery that lands or goes back."""

    def __init__(
        self,
        records: Records,
        show: Callable[[Policy, Delivery], None],
        note: Note,
        *,
        ungated: bool = False,
    ) -> None:
        self.records, self.root, self.note = records, records.root, note
        self.judge = _Judge(records, ungated)
        self.landed = self.went_back = 0
        self.held: dict[int, str] = {}
        """Why each of these deliveries has to stay in the queue."""
        self.waits: dict[str, Waits] = {}
        """For each branch whose pull request can go no further now."""
        self.red_main = ""
        """What the person was told, if a forge has merged a tree that is red."""
        self.look_again: float | None = None
        """Seconds after which a watch drains again, though nothing has changed here."""
        self._show = show
        self._unshown: list[int] = []

    def ready(self, rules: Policy) -> tuple[Book, dict[str, str], list[Delivery]]:
        """The book, the branches, and the admitted deliveries that are not held."""
        with recovered(self.records, rules) as book:
            tips = branches.tips(self.root)
            kept_tips.check(self.root, book.deliveries, tips)
            kept_tips.update(self.root, book.deliveries)
            admitted = batches.admitted(self.root, book, tips, rules)
        return book, tips, [each for each in admitted if each.id not in self.held]

    def unchanged(self, book: Book, rules: Policy, main: str, judged: list[Delivery]) -> bool:
        """Whether what was judged still stands. If not, the next round builds anew."""
        tips = branches.tips(self.root)
        still = {(each.id, each.tip) for each in batches.admitted(self.root, book, tips, rules)}
        return tips.get(rules.main) == main and {(d.id, d.tip) for d in judged} <= still

    def record(self, rules: Policy, merge: Merge, batch: list[Merge]) -> Landing:
        """Of one delivery in a batch whose end has passed."""
        end = batch[-1].commit
        runs = self.judge.runs(end, rules)
        return Landing(
            at=now(),
            base=batch[0].base if merge.commit == merge.base else merge.base,
            commit=merge.commit,
            main=end,
            acceptance=queue.acceptance(merge.delivery),
            gate_verified=runs[-1].verified,
            gate=self.judge.outcome(end, rules),
            flaky=len(runs) > 1,
            tree=runs[-1].tree,
            log=runs[-1].log,
        )

    def send_back(
        self, rules: Policy, blamed: Delivery, setback: Setback, main: str | None = None
    ) -> None:
        """`main` is where local main must still be: by default, at the setback's base."""
        with recovered(self.records, rules) as book:
            if not self.unchanged(book, rules, main or setback.base, [blamed]):
                return
            if setback.kind != "check":
                setback.met = setbacks.landings_met(
                    self.root, book, blamed.tip, setback.base, setback.paths
                )
            setbacks.send_back(self.root, book, book.get(blamed.id), setback)
        self.count_went_back(blamed)

    def hold(self, deliveries: list[Delivery], why: str) -> None:
        with self.records.editing() as book:
            for delivery in (book.get(each.id) for each in deliveries):
                self.held[delivery.id] = why
                if delivery.held != why:
                    delivery.held = why
                    book.tell(f"{delivery.branch} has to wait. {why}")

    def requeue(self, rules: Policy, why: str) -> bool:
        """Takes the unpushed landings back. False if there are none."""
        try:
            outcome = requeueing.requeue(self.records, rules)
        except moves.Blocked as error:
            raise ParleyError("waiting", str(error)) from None
        if outcome.deliveries:
            names = named([each.branch for each in outcome.deliveries])
            self.note("requeued", f"{why}, so the unpushed landing of {names} is taken back.")
        if outcome.left:
            self.note("commits_set_aside", outcome.loss_in_words(rules.main))
        return bool(outcome.deliveries)

    def count_landed(self, deliveries: list[Delivery]) -> None:
        self.landed += len(deliveries)
        self._unshown += [each.id for each in deliveries]

    def count_went_back(self, delivery: Delivery) -> None:
        self.went_back += 1
        self._unshown.append(delivery.id)

    def report(self, rules: Policy) -> None:
        """Tells the channel and the user what a round has done."""
        announce(self.records, lambda text: self.note("channel_behind", text))
        book = self.records.read()
        while self._unshown:
            self._show(rules, book.get(self._unshown.pop(0)))
