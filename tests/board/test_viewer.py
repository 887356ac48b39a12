"""A real run, as the viewer lists it."""

from tests.board.fakes import good
from tests.viewer.person import Person, on_asyncio


def test_the_viewer_shows_a_runs_state(board, agents, world):
    board.plan("a")
    agents.script("critic", good())
    agents.script("reviewer", good())
    run = board.run()["run"]

    @on_asyncio
    async def look(world):
        async with Person(world) as person:
            await person.sees("Board and lane", " GOOD│")
            await person.press("b")
            await person.sees("board GOOD", run, "a: done")

    look(world=world)
