"""The person's own role. `human` needs no join. Another is joined, but never by force."""

import re
from collections.abc import Sequence
from contextlib import suppress

from parley_client.api.session import IN_DOUBT, new_id
from parley_client.errors import ParleyError
from parley_client.operations import history, membership, receiving, sending, tasks
from parley_client.operations.membership import Member
from parley_client.store.names import check_name
from parley_client.store.roster import HUMAN, NEVER, VIEWER_SID
from parley_client.text import command_lines
from parley_client.transport.router import AnyRouter
from parley_client.viewer.reading import PAST_ANY_SEQ
from parley_client.wake import sender

# Fixed, and never read from the environment: the viewer may be started from an agent's shell.
SID = VIEWER_SID

_EVERYONE = "all"
_MENTION = re.compile(r"\s*@([\w-]+)(?:[,:]?\s+|[,:]?$|,(?=@))")


def addressed(draft: str) -> tuple[list[str], str]:
    """The @roles that begin a draft, and the rest."""
    roles = []
    while match := _MENTION.match(draft):
        roles.append(match[1])
        draft = draft[match.end() :]
    return list(dict.fromkeys(roles)), draft


class Speaker:
    def __init__(self, router: AnyRouter, role: str) -> None:
        self._router = router
        self.role = check_name("role", role)
        self._in_doubt: dict[tuple[str, str, int | None], str] = {}

    def say(self, channel: str, draft: str, reply_to: int | None) -> list[str]:
        """Join if need be, send and wake. Returns a warning for each role not reached."""
        call = self._router.call
        members = call(membership.members_list, channel=channel)["members"]
        if self.role != HUMAN:
            self._check_role(channel, members)
        others = [each["role"] for each in members if each["role"] != self.role]
        held = call(tasks.tasks_list, channel=channel)["tasks"]
        # A role that was handed over keeps its tasks, and its mail waits for the next holder.
        awaited = {task["holder"] for task in held} - {None, self.role}
        if not (others or awaited):
            raise ParleyError("no_such_member", f"Nobody else is on {channel} yet.")
        to, text = addressed(draft)
        everyone = (_EVERYONE in to and _EVERYONE not in others) or not (to or reply_to)
        known = {*others, *awaited, HUMAN, _EVERYONE} - {self.role}
        if unknown := [role for role in to if role not in known]:
            raise ParleyError(
                "no_such_member", f"{unknown[0]} is not here. Members: {', '.join(others)}."
            )
        if not text.strip():
            raise ParleyError("empty_body", "Type a message first.")
        text = sending.clean_body(text)

        if self.role != HUMAN:
            call(membership.join, channel=channel, role=self.role, sid=SID, wake=NEVER)
        attempt = (channel, draft, reply_to)
        key = self._in_doubt.pop(attempt, None) or new_id()
        try:
            sent = call(
                sending.send,
                channel=channel,
                role=self.role,
                sid=SID,
                id=key,
                text=text,
                to=None if everyone else to,
                broadcast=everyone,
                reply_to=reply_to,
            )
        except ParleyError as error:
            if error.code in IN_DOUBT:  # Pressing Enter again must not send it twice.
                self._in_doubt[attempt] = key
            raise
        gone = [f"Sent, but {role} has left. The message waits for it." for role in sent["absent"]]
        return gone + (self._wake(channel, sent["seq"]) if sent["wakes"] else [])

    def _wake(self, channel: str, seq: int) -> list[str]:
        hangs = self._router.daemon_hangs
        try:
            reports = self._router.call(sender.wake, channel=channel, seq=seq, take_over=hangs)
        except ParleyError as error:
            return [f"Sent, but nobody was woken: {error}"]
        return [
            f"Sent, but {each['role']} was not woken: {each['reason']}"
            for each in reports
            if each["reason"]
        ]

    def _check_role(self, channel: str, members: Sequence[Member]) -> None:
        """A role that an agent has left is still that agent's name."""
        users = [each["sid"] for each in members if each["role"] == self.role]
        if not users:
            said = self._router.call(history.messages_log, channel=channel, sender=self.role)
            users = [each["sid"] for each in said["messages"]]
        if set(users) - {SID}:
            raise ParleyError(
                "role_taken",
                f"{self.role} is another session's role on {channel}. To speak under a name of "
                f"your own: {command_lines.command('watch', channel, role='NAME')}",
            )

    def has_seen(self, channel: str, members: Sequence[Member], seq: int) -> None:
        """Only the viewer's own role is marked as having read. `human` waits for a key."""
        if self.role == HUMAN:
            return
        if any(m["role"] == self.role and m["sid"] == SID and m["unread"] for m in members):
            # `recv` would also take what came after `seq`. A wait that nothing can end does not.
            with suppress(ParleyError):  # The role or the channel has gone since `members`.
                self._router.wait(
                    0,
                    receiving.recv_wait,
                    channel=channel,
                    role=self.role,
                    sid=SID,
                    last_seen=seq,
                    newer_than=PAST_ANY_SEQ,
                )
