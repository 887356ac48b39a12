"""The person's mail, and how much of it they have read.

The store keeps one read position for each channel, but the person may read in any order. So what
they have read is remembered here, and the position moves only as far as the first message that
they have not. If the viewer ends before then, the later ones are unread again.
"""

from collections.abc import Iterable, Sequence

from parley_client.operations.person import Question, Questions, person_read
from parley_client.operations.status import status
from parley_client.store.records import Message
from parley_client.store.roster import HUMAN
from parley_client.transport.router import AnyRouter


def _theirs(messages: Sequence[Message]) -> list[tuple[int, str]]:
    return [(each["seq"], each["ts"]) for each in messages if HUMAN in each.get("to", ())]


class Mail:
    def __init__(self, router: AnyRouter) -> None:
        self._router = router
        self.stored: dict[str, Questions] = {}
        """What the store counts as unread, by channel."""
        # With each one's time, since a pruned channel's seqs are used again.
        self._read: dict[str, set[tuple[int, str]]] = {}

    def take(self, stored: dict[str, Questions]) -> bool:
        """Returns whether any of it is new."""
        known, self.stored = self._listed(), stored
        return any(question not in known for question in self.unread())

    def _listed(self) -> list[Question]:
        return [question for each in self.stored.values() for question in each["questions"]]

    def is_read(self, channel: str, seq: int, ts: str) -> bool:
        return (seq, ts) in self._read.get(channel, ())

    def unread(self) -> list[Question]:
        return [q for q in self._listed() if not self.is_read(q["channel"], q["seq"], q["ts"])]

    def unlisted(self) -> dict[str, int]:
        """How many are older than those that the store lists, by channel."""
        counts = {name: self._unlisted(name, each) for name, each in self.stored.items()}
        return {name: count for name, count in counts.items() if count}

    def _unlisted(self, channel: str, mail: Questions) -> int:
        if not mail["questions"]:
            return 0
        older = range(mail["lastSeen"] + 1, mail["questions"][0]["seq"])
        read = sum(seq in older for seq, _ in self._read.get(channel, ()))
        return max(0, mail["unread"] - len(mail["questions"]) - read)

    def first_unlisted(self, channel: str) -> int | None:
        """A seq at or before it, with none of the person's mail in between."""
        return self.stored[channel]["lastSeen"] + 1 if channel in self.stored else None

    def count(self) -> int:
        return len(self.unread()) + sum(self.unlisted().values())

    def channels(self) -> set[str]:
        return {*self.unlisted(), *(each["channel"] for each in self.unread())}

    def _note(self, channel: str, read: Iterable[tuple[int, str]]) -> None:
        self._read[channel] = {*self._read.get(channel, ()), *read}

    def _save(self, channel: str, up_to: int) -> None:
        """Move the read position to `up_to` or to the last one noted, but past no unread mail."""
        # Asked anew: more may have come since the last look.
        mail = self._router.call(status, channel=channel)["forYou"].get(channel)
        if mail and self._unlisted(channel, mail):
            return
        for question in mail["questions"] if mail else ():
            if not self.is_read(channel, question["seq"], question["ts"]):
                up_to = min(up_to, question["seq"] - 1)
                break
            up_to = max(up_to, question["seq"])
        if up_to > 0:
            self._router.call(person_read, channel=channel, seq=up_to)

    def is_news(self, channel: str, shown: Sequence[Message]) -> bool:
        """Whether reading these could change anything. Most keys need no write."""
        return any(not self.is_read(channel, *each) for each in _theirs(shown))

    def read(self, channel: str, shown: Sequence[Message]) -> None:
        self._note(channel, _theirs(shown))
        self._save(channel, shown[-1]["seq"])

    def mark(self, channel: str, seq: int | None) -> None:
        """One that is listed, or with no seq all that are not."""
        listed = self.stored[channel]["questions"] if channel in self.stored else []
        if seq is None and listed:
            self._router.call(person_read, channel=channel, seq=listed[0]["seq"] - 1)
        self._note(channel, [(each["seq"], each["ts"]) for each in listed if each["seq"] == seq])
        self._save(channel, 0)
