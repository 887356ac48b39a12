"""Puts one delivery before the forge: gates it, pushes a head, and opens its pull request.

It also takes the offer back, by putting the pull request on hold.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import attrs

from parley_client.lane import batches, gate, recovery
from parley_client.lane.batches import Merge, Proposal
from parley_client.lane.forges.interface import Forge, Pull
from parley_client.lane.git import heads, merges, remote
from parley_client.lane.lander import Lander
from parley_client.lane.policy import Policy
from parley_client.lane.pulls import following, texts
from parley_client.lane.queue import Delivery, Head, PullRequest, Setback
from parley_client.lane.records import Book
from parley_client.repo import commits

Proposals = dict[tuple[int, str, str], Proposal | Setback]
"""By delivery, tip and base."""


@attrs.frozen
class Round:
    """What one round starts from."""

    lander: Lander
    rules: Policy
    forge: Forge
    main: str
    base: str
    """Main on the remote."""
    proposals: Proposals


class Changed(Exception):
    """What this round started from is out of date."""


class Offer:
    """`pull` is the lane's record of the pull request, and `found` the open one on the forge."""

    def __init__(
        self, this: Round, delivery: Delivery, pull: PullRequest, found: Pull | None
    ) -> None:
        self.round, self.delivery, self.pull, self.found = this, delivery, pull, found
        self._lander, self._rules, self._base = this.lander, this.rules, this.base
        self._records, self._root = this.lander.records, this.lander.root

    def store(self) -> None:
        following.store(self._records, self.delivery.branch, self.pull)

    @contextmanager
    def unchanged(self) -> Iterator[Book]:
        """Under the lock, so that a cancel or a verdict comes wholly before the block or after."""
        with self._records.editing() as book:
            if not self._lander.unchanged(book, self._rules, self.round.main, [self.delivery]):
                raise Changed
            yield book

    def proposal(self) -> Proposal:
        """Sends back a delivery that does not fit."""
        delivery, known = self.delivery, self.round.proposals
        key = delivery.id, delivery.tip, self._base
        if key not in known:
            book = self._records.read()
            known[key] = batches.propose(self._root, book, self._base, delivery, self._rules)
        built = known[key]
        if isinstance(built, Setback):
            raise self.send_back(built)
        return built

    def is_gated(self) -> bool:
        pull, rules = self.pull, self._rules
        wanted = self._base, self.delivery.tip, _digest(rules.text())
        if not pull.gated or (pull.gated.base, pull.gated_tip, pull.gated_under) != wanted:
            return False
        return pull.gated.gate_verified or self._lander.judge.skips(rules) or not rules.gate

    def make(self, *, afresh: bool = False) -> Pull:
        """Gates it, and brings the pull request up to date. `afresh` takes main into its head."""
        delivery, pull = self.delivery, self.pull
        proposal = self.proposal()
        if proposal.tree == merges.tree_of(self._root, self._base):
            raise self._land_as_is()
        self._check_remote_branch()
        if not self.is_gated():
            self._gate(attrs.evolve(proposal.merge, delivery=delivery))
        self._push(Head(self._head(proposal, afresh), delivery.tip))
        section = texts.summary(delivery, pull.receipt)
        found = self.found = self.found or self._open(section)
        self.describe(found, section)
        pull.is_held = False
        self.store()
        return found

    def update(self) -> Changed:
        self.make(afresh=True)
        return Changed()

    def describe(self, found: Pull, section: str) -> None:
        """Only when we have something new to say, since a person may have edited it."""
        pull, digest = self.pull, _digest(section)
        if pull.described == digest:
            return
        if pull.described or section not in found.body:
            title = found.title or texts.title(self._root, self._base, self.delivery)
            self.round.forge.describe(found.number, title, texts.placed(section, found.body))
        pull.described = digest
        self.store()

    def hold(self) -> None:
        """Once, so as not to fight a person who sets it going again."""
        if self.found and not self.pull.is_held:
            self.round.forge.hold(self.found)
            if not self.delivery.landing:
                self.describe(self.found, texts.on_hold(self.delivery))
            self.pull.is_held, self.pull.is_enqueued = True, False
            self.store()

    def send_back(self, setback: Setback) -> Changed:
        self.hold()
        self._lander.send_back(self._rules, self.delivery, setback, self.round.main)
        return Changed()

    def _land_as_is(self) -> Changed:
        """Main has all of its work already, so there is nothing to propose."""
        self._gate(Merge(self.delivery, self._base, self._base))
        assert self.pull.gated
        with self.unchanged() as book:
            delivery = book.get(self.delivery.id)
            delivery.landing = attrs.evolve(self.pull.gated, published=True)
            delivery.take("merge")
            recovery.conclude(self._records, book, self._rules, delivery)
        self._lander.count_landed([delivery])
        return Changed()

    def _check_remote_branch(self) -> None:
        """Sends it back if a push would drop someone else's commits from the remote's branch."""
        rules, branch, pull = self._rules, self.delivery.branch, self.pull
        assert rules.remote
        is_new = not (pull.head or pull.pushing)
        if is_new and (latest := self.round.forge.find(branch, rules.main)):
            pull.after = latest.number - (latest.state == "open")
        theirs = pull.by_hand if self.found else remote.fetch(self._root, rules.remote, branch)
        if theirs and not self._may_replace(theirs):
            why = (
                f"{branch} on {rules.remote} has commits that it lacks. If they are other work, "
                "submit yours under another name. "
                f"If not, {following.how_to_take_in(rules, branch)}"
            )
            raise self.send_back(Setback("check", why, self._base))

    def _may_replace(self, theirs: str) -> bool:
        branch, tip = self.delivery.branch, self.delivery.tip
        ours = [
            commit
            for each in self._records.read().everything()
            if each.branch == branch
            for commit in _own_commits(each)
            if commit != self.pull.by_hand
        ]
        return heads.is_taken_in(self._root, theirs, branch, tip, self._base, ours)

    def _gate(self, merge: Merge) -> None:
        lander, rules, delivery, pull = self._lander, self._rules, self.delivery, self.pull
        judge = lander.judge
        if judge.skips(rules):
            lander.note("gate_skipped", f"Skipping the gate for {delivery.branch}.")
        elif not judge.runs(merge.commit, rules):
            lander.note("gating", f"Gating {delivery.branch}.")
        is_green = judge.passes(merge.commit, rules, 2)
        run = judge.runs(merge.commit, rules)[-1]
        if is_green:
            pull.gated, pull.gated_tip = lander.record(rules, merge, [merge]), delivery.tip
            pull.gated_under = _digest(rules.text())
            pull.receipt = texts.receipt(pull.gated, run, rules)
            return
        if judge.passes(self._base, rules, 2):
            evidence = f"{run.excerpt}\nLog: {run.log}"
            raise self.send_back(Setback("gate", f"red gate, {run.problem}", self._base, evidence))
        self.hold()
        red = judge.runs(self._base, rules)[-1]
        why = f"{rules.remote}/{rules.main} itself is red: {red.problem} (log: {red.log})."
        lander.hold([delivery], f"{why} {gate.advice(self._root, rules, red)}")
        raise Changed

    def _head(self, proposal: Proposal, afresh: bool) -> str:
        """A commit that the forge will merge to the gated tree."""
        rules, delivery, earlier = self._rules, self.delivery, self.pull.head
        if not earlier or earlier.tip != delivery.tip:
            return proposal.head
        if afresh and rules.strategy == "rebase":
            return proposal.merge.commit
        if afresh:  # On top, so that the commits which people have read stay as they are.
            text = rules.message(f"Merge {rules.main} into {delivery.branch}", "", "parley lane")
            return commits.commit(self._root, proposal.tree, [earlier.commit, self._base], text)
        # A new copy of the same work would only set the forge's checks off again.
        is_ours = earlier.commit != earlier.tip
        if is_ours and heads.merges_to(self._root, self._base, earlier.commit, proposal.tree):
            return earlier.commit
        return proposal.head

    def _push(self, head: Head) -> None:
        delivery, pull, found, origin = self.delivery, self.pull, self.found, self._rules.remote
        assert origin
        lease = remote.fetch(self._root, origin, delivery.branch)
        if found and pull.head and lease != pull.head.commit:
            raise Changed
        if found and lease != head.commit and self.round.forge.get(found.number).state != "open":
            raise Changed  # It ended during the gate.
        if not found and lease and not self._may_replace(lease):
            raise Changed
        with self.unchanged() as book:
            pull.pushing, book.get(delivery.id).pull = head, pull
            book.get(delivery.id).held = ""
        if lease != head.commit and not remote.replace(
            self._root, origin, delivery.branch, head.commit, lease
        ):
            raise Changed
        pull.arrive_at(head)
        if not delivery.by_hand:
            pull.by_hand = ""
        self.store()

    def _open(self, section: str) -> Pull:
        branch, title = self.delivery.branch, texts.title(self._root, self._base, self.delivery)
        found = self.round.forge.open(branch, self._rules.main, title, section)
        with following.storing(self._records, branch, self.pull) as (book, _):
            self.pull.number, self.pull.url = found.number, found.url
            book.tell(f"{branch} is proposed as {found.url}")
        return found


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _own_commits(delivery: Delivery) -> list[str]:
    """What was submitted here, or pushed from here."""
    pull = delivery.pull
    pushed = [each for each in (pull.head, pull.pushing) if each] if pull else []
    made = [each.commit for each in pushed if each.commit != each.tip]
    return made if delivery.by_hand and not delivery.landing else [*made, delivery.tip]
