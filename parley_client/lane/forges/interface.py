"""What the lane asks of a forge, whichever it is.

Every call is safe to repeat. It raises `Later` if asking again may help, and ParleyError
`forge_failed` if the person must mend something, such as the login. Every text in an answer is
somebody else's: treat it as data. No answer or error holds a token.
"""

from typing import Literal, Protocol

import attrs

from parley_client.errors import ParleyError
from parley_client.lane.policy import Strategy


class Later(ParleyError):
    """The forge is down, or limits our rate. `seconds` is how long it asked us to stay away."""

    def __init__(self, message: str, seconds: float = 0.0) -> None:
        super().__init__("forge_unavailable", message)
        self.seconds = seconds


@attrs.frozen(kw_only=True)
class Pull:
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    head: str
    """The commit that it proposes. Just after a push, this may still be the one before."""
    base: str
    """The name of the branch that it would merge into."""
    title: str = ""
    body: str
    merged_as: str | None = None
    """Where its merge left the base."""


@attrs.frozen(kw_only=True)
class Check:
    name: str
    state: Literal["pending", "passed", "failed"]
    """A required check that has not reported is pending."""
    required: bool
    """True for all, if the forge does not say which are."""
    summary: str = ""
    url: str = ""


@attrs.frozen(kw_only=True)
class Objection:
    """A collaborator's request for changes that still stands, with its comments on lines."""

    id: str
    author: str
    commit: str
    """The head that was reviewed."""
    text: str


@attrs.frozen(kw_only=True)
class Standing:
    """What stands between an open pull request's head and its merge."""

    mergeable: bool | None
    """False for a conflict, and None while the forge is still working that out."""
    checks: list[Check] = attrs.Factory(list)
    objections: list[Objection] = attrs.Factory(list)
    lacks_approval: bool = False
    must_update: bool = False
    """The forge merges only a head that has all of the base, and this one does not."""
    is_draft: bool = False
    is_enqueued: bool = False
    """It is in the forge's own merge queue."""


@attrs.frozen
class Merging:
    outcome: Literal["merged", "enqueued", "head_moved", "refused"]
    why: str = ""
    """The forge's words for a refusal."""


class Forge(Protocol):
    """One repository on a forge."""

    def find(self, branch: str, base: str) -> Pull | None:
        """The open pull request from this repository's `branch`, or else the latest that ended."""

    def get(self, number: int) -> Pull: ...

    def open(self, branch: str, base: str, title: str, body: str) -> Pull:
        """If one is open for these branches already, returns that."""

    def describe(self, number: int, title: str, body: str) -> None: ...

    def standing(self, pull: Pull) -> Standing: ...

    def merge(self, pull: Pull, head: str, strategy: Strategy, message: str) -> Merging:
        """Only at `head`, and never past a rule of the branch, even for an administrator.

        `message` is the new commit's, with its subject first. A rebase has no use for it.
        """

    def hold(self, pull: Pull) -> None:
        """Takes it out of the forge's own queue, and turns off its automatic merge."""

    def close(self, pull: Pull, comment: str) -> None: ...
