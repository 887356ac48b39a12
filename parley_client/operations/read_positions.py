"""What a role is known to have read. Printing alone proves little: see `Position`."""

import time
from contextlib import suppress

from parley_client.errors import ParleyError
from parley_client.store.channel import ChannelFiles
from parley_client.store.roster import Claim


def check_last_seen(files: ChannelFiles, last_seen: int) -> None:
    if last_seen < 0:
        raise ParleyError("bad_last_seen", "`last_seen` cannot be negative. Use 0 for none.")
    if last_seen > files.transcript.last_seq and last_seen > (highest := files.highest_seq()):
        raise ParleyError(
            "bad_last_seen",
            f"`last_seen` {last_seen} is past the end of {files.name} (#{highest}). Pass the "
            "highest seq that you have seen, or 0.",
        )


def record(
    files: ChannelFiles, claim: Claim, *, read: int = 0, shown: int = 0, after: int = 0
) -> None:
    """Move a role's position forward. A store that cannot take that still gives its messages.

    What was shown lies between `after` and `shown`.
    """
    if not files.locked:
        return
    position = files.positions.of(claim)
    moved = position._replace(
        read=max(position.read, read),
        shown=max(position.shown, read, shown),
        shown_at=time.time() if shown > position.shown else position.shown_at,
    )
    if after <= position.inherited < min(shown, position.start):  # Read back past a forced join.
        moved = moved._replace(inherited=min(shown, position.start))
    if moved != position:
        with suppress(OSError):
            files.positions.put(claim, moved)
