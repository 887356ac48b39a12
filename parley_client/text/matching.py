"""Where a search's text lies in a body that it found, so that a preview can show it."""

from bisect import bisect_right
from collections.abc import Iterator


def spans(text: str, wanted: str) -> Iterator[tuple[int, int]]:
    """The start and end of each match, in any letter case."""
    folded, wanted = text.casefold(), wanted.casefold()

    def origin(place: int) -> int:
        # Folding makes several letters of some, such as ß, and never fewer.
        near = range(max(0, place - len(folded) + len(text)), place + 1)
        return near[bisect_right(near, place, key=lambda n: len(text[:n].casefold())) - 1]

    end = 0
    while wanted and (start := folded.find(wanted, end)) >= 0:
        end = start + len(wanted)
        yield origin(start), origin(end - 1) + 1
