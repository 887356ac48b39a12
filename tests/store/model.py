"""What a channel should answer, worked out from lists. It shares no code with the store."""

from dataclasses import dataclass


class Refused(Exception):
    """Holds the error code that the store must give."""


@dataclass
class Line:
    role: str
    sid: str
    text: str
    to: str | None
    """None is a broadcast."""
    id: str | None = None
    seq: int = 0
    dropped: bool = False


class Model:
    def __init__(self):
        self.members = {}
        self.claims = []
        self.lines = []
        self.has_transcript = False
        self.tail = None
        """What follows the last newline: "torn", or "whole" if it is all of a message."""
        self.may_skip = False
        """After damage, a send may leave seqs out. Otherwise it takes the next."""
        self.read = {}
        """Per role. None where the .NET tool has changed the numbers under it."""

    @property
    def last_seq(self):
        return self.lines[-1].seq if self.lines else 0

    @property
    def standing(self):
        return [line for line in self.lines if not line.dropped]

    def mail(self, role, after):
        own = role, self.members[role]
        later = (line for line in self.standing if line.seq > after)
        return [line for line in later if line.to in (role, None) and (line.role, line.sid) != own]

    def require(self, role, sid):
        if self.members.get(role) != sid:
            raise Refused("role_taken" if role in self.members else "not_joined")

    def join(self, role, sid, force):
        holder = self.members.get(role)
        if holder == sid:
            return
        if holder and not force:
            raise Refused("role_taken")
        self.members[role] = sid
        read = self.read.setdefault(role, 0)
        if holder and read is not None:
            # It keeps its unread mail. What it broadcast itself before that is none.
            mail = [line.seq for line in self.mail(role, read) if line.role != role]
            self.read[role] = mail[0] - 1 if mail else self.last_seq
        self.claims.append((role, sid))

    def leave(self, role, sid):
        self.require(role, sid)
        del self.members[role]

    def remove(self, role, sid, member):
        self.require(role, sid)
        if role != self.claims[0][0]:
            raise Refused("not_owner")
        if member == role:
            raise Refused("owner_not_removable")
        if not self.members.pop(member, None):
            raise Refused("no_such_member")

    def earlier(self, line):
        """The line that a send repeats, or None if it is to be stored."""
        found = next(
            (old for old in self.lines if (old.role, old.id) == (line.role, line.id)), None
        )
        if not (found and found.sid == line.sid and (line.role, line.sid) in self.claims):
            self.require(line.role, line.sid)
        if found and not found.dropped and (found.text, found.to) != (line.text, line.to):
            raise Refused("id_conflict")
        return found

    def store(self, line, seq):
        line.seq = seq
        self.lines.append(line)
        self.has_transcript = True

    def append_unlocked(self, line, tail=None):
        """The .NET tool closes off no tail, so its bytes and the tail's make one damaged line."""
        if self.tail == "whole":
            self.lines.pop()
            self.read = dict.fromkeys(self.read)
        if self.tail or tail == "torn":
            self.may_skip = self.has_transcript = True
            self.tail = tail and "torn"
        else:
            self.store(line, self.last_seq + 1)
            self.tail = tail

    def rewrite(self):
        """The .NET tool's drop: the last line goes, and so do damage, ids and stored seqs."""
        self.lines.pop()
        for seq, line in enumerate(self.lines, 1):
            line.seq, line.id = seq, None
        self.tail, self.may_skip, self.read = None, True, dict.fromkeys(self.read)

    def drop(self, seq, role, sid, force):
        if not (self.claims or self.has_transcript):
            raise Refused("not_joined")
        line = next((line for line in self.lines if line.seq == seq), None)
        if line is None:
            raise Refused("no_such_message")
        if not (line.dropped or force or (line.role, line.sid) == (role, sid)):
            raise Refused("not_own_message")
        line.dropped = True

    def recv(self, role, sid, last_seen):
        self.require(role, sid)
        if self.read[role] is not None:
            self.read[role] = self.last_seq
        return self.mail(role, last_seen)

    def prune(self, idle):
        if not self.has_transcript:
            return not self.claims
        if idle:
            self.__init__()
        return idle
