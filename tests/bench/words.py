"""How many characters of Parley's own a model reads for one wake and read of one message."""

import re

from tests.bench.measuring import Figure, world_on
from tests.wake.agents import Claude

_CHANNEL = "review-xyzab"
_BODY = "Please review the parser."


def measure(directory, programs):
    """The notice, the header and the notes, with the names of the README's example."""
    with world_on("direct", directory, programs) as world:
        world.join("author", channel=_CHANNEL)
        agent = Claude(world, "s1")
        agent.join("reviewer", channel=_CHANNEL)
        world.send("author", "reviewer", _BODY, channel=_CHANNEL)
        notice = agent.text()
        read = agent.run(*re.sub(r"<.*>", "0", notice.partition("parley ")[2]).split())
        assert _BODY in read.out
        count = len(notice + read.out + read.err) - len(_BODY)
        yield Figure("Parley's own text in one wake and read", count, " characters", 400)
