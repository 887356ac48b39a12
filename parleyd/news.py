"""What is news for the person.

How it works. A look at a channel finds what needs the person now. Each such thing has a *subject*,
such as a role's being blocked, and a *mark* that tells one occasion of it from the next. It is news
if its mark is not the one that was last told. So what happened while no daemon ran is found like
anything else. A subject is forgotten once it is over.
"""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from parley_client.admin.notifying import Notification
from parley_client.board import location
from parley_client.errors import ParleyError
from parley_client.store import records
from parley_client.store.channel import ChannelFiles, open_channel
from parley_client.store.home import Store
from parley_client.store.names import is_name
from parley_client.store.roster import HUMAN, NEVER, Claim
from parley_client.store.session_states import BLOCKED, BUSY, IDLE, LIMITED, UNKNOWN, SessionState
from parley_client.team.whereabouts import members_on_lane
from parley_client.text import escaping
from parley_client.text.excerpts import excerpt
from parley_client.text.lists import named
from parley_client.wake import holders
from parley_client.wake.couriers import DAEMON, Courier

# A person who sits at the terminal answers a prompt sooner than this.
_BLOCKED_FOR = 30.0
# A limit is over once the role has been in one of these states for so long. A retry that fails
# makes it busy for as long as its harness keeps trying, and may show it idle for a moment.
_RECOVERED_AFTER = {IDLE: 2.0, BUSY: 900.0, BLOCKED: 0.0}
# A run's lock is let go after its last message, or by its death, and no watched file shows that.
_RUN_INTERVAL = 3.0
_RUN_ENDINGS = {
    "GOOD": "ended GOOD",
    "BLOCKED": "ended BLOCKED",
    "paused": "has paused",
    "interrupted": "was interrupted",
}
# A phone or a desktop shows little more.
_MOST_LINES = 5
_LONGEST_LINE = 300
# Of the messages that have come for the person since the last look.
_MOST_MAIL = 50

Marks = dict[str, str]
"""By subject."""


class Found(NamedTuple):
    news: list[Notification]
    marks: Marks
    wait: float
    """Seconds until there may be news though nothing changes; may be infinite."""


def look(store: Store, *, channel: str, told: Marks, oldest: float) -> Found:
    """Mail and board runs from before `oldest` are no news."""
    seen, told_elsewhere = _Look(channel, told, oldest), members_on_lane(store, channel)
    with open_channel(store, channel) as files:
        seen.at_mail(files)
        states = {}
        for claim, reported in holders.states_of(store, files.roster.members.values()).items():
            state = states[claim] = holders.dated(store, claim, reported)
            if (claim.role, claim.sid) not in told_elsewhere:
                seen.at_prompt(claim, state, has_own_time=bool(reported.since))
                seen.at_limit(files, claim, state)
        held = holders.holdings(files)
        seen.at_holders(held, states)
        if (run := location.run_of(channel)) and files.roster.members:
            seen.at_run(run)
    # No courier looks at a channel whose last role that could be woken has just left.
    if any(each.removal for each in held) and all(claim.wake == NEVER for claim in states):
        with suppress(OSError, ParleyError):
            seen.wait = min(seen.wait, holders.tell_senders(store, channel, Courier(DAEMON)))
    return Found(seen.news, seen.marks, seen.wait)


class _Look:
    def __init__(self, channel: str, told: Marks, oldest: float) -> None:
        self._channel = channel
        self._told = told
        self._oldest = oldest
        self.news: list[Notification] = []
        self.marks: Marks = {}
        self.wait = math.inf

    def at_mail(self, files: ChannelFiles) -> None:
        """The mark names the seq last told and its transcript, since a prune restarts the seqs."""
        transcript, person = files.transcript, files.roster.person
        after = files.positions.of(person).read
        seq, _, identity = self._told.get("mail", "").partition(" ")
        told = int(seq) if seq.isdecimal() and transcript.began_as(identity) else 0
        if after < told <= transcript.last_seq:
            after = told
            self._keep("mail")
        newest = islice(transcript.select(person.is_named_in, after, newest_first=True), _MOST_MAIL)
        for message in reversed(list(newest)):
            is_old = (records.epoch_seconds(message["ts"]) or 0) < self._oldest
            # A holder that is gone is an event of its own.
            if not (is_old or "quiet" in message or holders.tells_of_absence(message)):
                number, sender = message["seq"], message["from"]
                text = f"{sender} on {self._channel} (#{number}): {excerpt(message['text'])}"
                mark = f"{number} {transcript.identity}"
                self._consider("mail", mark, "mail", sender if is_name(sender) else None, text)

    def at_prompt(self, claim: Claim, state: SessionState, *, has_own_time: bool) -> None:
        subject = f"blocked {claim.role}"
        # With no time, it is taken for the prompt that an earlier daemon told of.
        may_be_the_same = state.state == BLOCKED and not has_own_time and subject in self._told
        if state.state == UNKNOWN or may_be_the_same:
            self._keep(subject)
        elif state.state == BLOCKED and self._has_lasted(state.since, _BLOCKED_FOR):
            text = f"{claim.role} on {self._channel} is blocked{_detail(state)}"
            self._consider(subject, f"{claim.since} {state.since}", "blocked", claim.role, text)

    def at_limit(self, files: ChannelFiles, claim: Claim, state: SessionState) -> None:
        subject = f"limited {claim.role}"
        if state.state == LIMITED:
            cause = "a billing error, which waiting will not mend" if state.billing else "a limit"
            text = f"{claim.role} on {self._channel} has stopped on {cause}{_detail(state)}"
            # A role that has read more mail has had a turn that worked.
            mark = f"{claim.since} {files.positions.of(claim).read} {state.billing}"
            self._consider(subject, mark, "limited", claim.role, text)
        elif subject in self._told:
            needed = _RECOVERED_AFTER.get(state.state)
            if needed is None or not self._has_lasted(state.since, needed):
                self._keep(subject)

    def at_holders(self, held: list[holders.Holding], states: dict[Claim, SessionState]) -> None:
        """A role gets one line however many tasks it has, so that it hides no other role."""
        untold: dict[tuple[str, str], list[str]] = {}
        for holding in held:
            subject = f"gone {holding.task.seq}"
            self._keep(subject)  # Once for a holding, even if it comes back and ends again.
            absence = holders.absence(holding, states.get(holding.claim, SessionState()))
            if absence and holding.vacated_by != HUMAN and self._has_come(absence.due):
                self.marks[subject] = holding.name
                if self._told.get(subject) != holding.name:
                    tasks = untold.setdefault((holding.claim.role, absence.what), [])
                    tasks.append(f"#{holding.task.seq}")
        for (role, what), tasks in untold.items():
            which = f"{'task' if len(tasks) == 1 else 'tasks'} {named(tasks)}"
            text = f"{role} on {self._channel} {what}. It holds {which}."
            self.news.append(Notification("gone", self._channel, role, _line(text)))

    def at_run(self, run: str) -> None:
        # Late: the board is large, and most daemons never see a run.
        from parley_client.board import summary
        from parley_client.board.artifacts import Artifacts
        from parley_client.board.wording import with_flags

        try:
            is_live = Artifacts.existing(run).is_held()
            found = None if is_live else summary.look(run)
        except ParleyError:  # Anyone can give a channel such a name.
            return
        if found is None or found[0]["state"] == "running":
            self._keep("board")
            self.wait = min(self.wait, _RUN_INTERVAL)
            return
        about, word = found[0], found[0]["state"]
        if word in _RUN_ENDINGS and (records.epoch_seconds(about["updated"]) or 0) >= self._oldest:
            reason = f": {with_flags(about['reason'])}" if about["reason"] else ""
            text = f"Board run {run} {_RUN_ENDINGS[word]}{reason}"
            self._consider("board", about["updated"], "board", None, text)

    def _consider(self, subject: str, mark: str, event: str, role: str | None, text: str) -> None:
        self.marks[subject] = mark
        if self._told.get(subject) != mark:
            self.news.append(Notification(event, self._channel, role, _line(text)))

    def _keep(self, subject: str) -> None:
        if subject in self._told:
            self.marks[subject] = self._told[subject]

    def _has_lasted(self, since: float, seconds: float) -> bool:
        return self._has_come(since + seconds)

    def _has_come(self, moment: float) -> bool:
        """If not, the channel is looked at again then."""
        left = moment - time.time()
        if left > 0:
            self.wait = min(self.wait, left)
        return left <= 0


def _detail(state: SessionState) -> str:
    return f": {state.detail}" if state.detail else ""


def _line(text: str) -> str:
    """Most of it is from the store."""
    line = escaping.field(" ".join(text[: 2 * _LONGEST_LINE].split()))
    line = line.encode(errors="backslashreplace").decode()
    return line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 1] + "…"


def joined(news: list[Notification]) -> list[Notification]:
    """One for each event, so that a command can still tell them apart."""
    by_event: dict[str, list[Notification]] = {}
    for each in news:
        by_event.setdefault(each.event, []).append(each)
    return [_as_one(event, burst) for event, burst in by_event.items()]


def _as_one(event: str, burst: list[Notification]) -> Notification:
    lines = [each.text for each in burst[:_MOST_LINES]]
    if len(burst) > _MOST_LINES:
        lines.append("And more. See: parley status")
    channel, role = _shared(e.channel for e in burst), _shared(e.role for e in burst)
    return Notification(event, channel, role, "\n".join(lines))


def _shared(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
