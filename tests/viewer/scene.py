"""A morning's work, and the docs' pictures of it: python -m tests.viewer.scene"""

import asyncio
import os
import re
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from unittest.mock import patch

from parley_client.store.home import Store
from parley_client.team import record, tmux
from tests.support import REPOSITORY, World
from tests.viewer.person import Person
from tests.wake.agents import Claude, Role

_FIX = """\
The retry charged twice, because `refund()` made a new key each time. Now:

```python
def refund(order: Order, amount: Money) -> Refund:
    key = f"refund-{order.id}-{amount.cents}"  # The same on a retry.
    return gateway.refund(order.charge, amount, idempotency_key=key)
```"""

_STATES = {
    "lead": ("idle", 3),
    "api": ("busy", 12),
    "web": ("blocked", 2),
    "tests": ("limited", 9),
    "docs": ("killed", 0),
}


@contextmanager
def _minutes_ago(minutes):
    then = time.time() - 60 * minutes
    stamp = datetime.fromtimestamp(then, UTC).isoformat()
    with (
        patch("time.time", return_value=then),
        patch("parley_client.store.records.timestamp", return_value=stamp),
    ):
        yield


def play(world):
    world.join("editor", channel="release-2-4")
    with _minutes_ago(25):
        editor = Role(world, "editor", channel="release-2-4")
        editor.append("human", "The notes are ready. May I publish them today?")
    agents, roles = {}, {}
    for name in _STATES:
        agent = agents[name] = Claude(world, f"session-{name}")
        agent.directory = world.home / "shop" / name
        world.spawn("git", "init", "-q", "-b", f"refunds-{name}", agent.directory).finish()
        agent.set_state("idle")
        roles[name] = agent.join(name, channel="refunds")
    for minutes, name, to, text, options in (
        (41, "lead", "api", "Add the refund endpoint", {"task": True}),
        (41, "lead", "web", "Add a refund button to the order page", {"task": True}),
        (40, "lead", "docs", "Describe refunds in the manual", {"task": True}),
        (40, "lead", "tests", "Test refunds from end to end", {"task": True, "after": [1, 2]}),
        (38, "api", "", "Starting with the gateway.", {"ack": 1}),
        (38, "web", "", "On it.", {"ack": 2}),
        (37, "docs", "", "Reading the API first.", {"ack": 3}),
        (14, "api", "lead", _FIX, {}),
        (4, "lead", "human", "Should a refund go to the card, or to store credit?", {}),
    ):
        with _minutes_ago(minutes):
            roles[name].append(to, text, **options)
    for name in ("lead", "api", "web"):
        roles[name].recv()
    for name, (state, minutes) in _STATES.items():
        with _minutes_ago(minutes):
            agents[name].set_state(state)


async def photograph(world, size, *keys):
    async with Person(world, channel=None, size=size) as person:
        await person.sees("blocked")
        for key in keys:
            await person.press(key)
            await person.until(lambda: "Opening" not in person.screen())
        await person.pilot.pause(0.5)
        picture = person.viewer.export_screenshot()
    # The reader's own monospace font will do, and needs no other host.
    picture = re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", picture, flags=re.DOTALL)
    # Or some renderers drop the spaces that line up the columns.
    return picture.replace("<svg ", '<svg xml:space="preserve" ', 1)


@contextmanager
def played():
    with tempfile.TemporaryDirectory() as directory:
        world = World(directory)
        try:
            with patch.dict(os.environ, world.env, clear=True):
                play(world)
                yield world
        finally:
            world.close()


@contextmanager
def _as_a_team(world):
    """So that the viewer names each role's window."""
    os.environ["TMUX_TMPDIR"] = world.env["TMUX_TMPDIR"] = str(world.runtime)
    store, names = Store(str(world.store)), [tmux.VIEWER, *_STATES]
    members = [record.Member(name, "claude") for name in _STATES]
    record.save(store, record.Team("refunds", str(world.home), members))
    session = tmux.Session(store, "refunds")
    try:
        session.start({n: ["sleep", "600"] for n in names}, "/", world.env, keep_variables=False)
        yield
    finally:
        session.close(names)


def main():
    with played() as world, _as_a_team(world):
        for name, *shot in (("watch", (80, 24)), ("watch-wide", (180, 40), "down")):
            picture = asyncio.run(photograph(world, *shot))
            (REPOSITORY / "docs" / f"{name}.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
