"""Qwen Code: following sessions' states, by watching what our hooks save."""

from collections.abc import Callable, Sequence

import trio

from parley_client.filewatch.directory import changes_in
from parley_client.harnesses.qwen import state
from parley_client.store.session_states import SessionState
from parley_client.store.sessions import Endpoint

# No hook tells of a kill, or of what only a transcript shows.
_READ_INTERVAL = 1.0


async def follow(
    endpoints: Sequence[Endpoint], tell: Callable[[Endpoint, SessionState], None]
) -> None:
    told: dict[Endpoint, SessionState] = {}
    pause = trio.CancelScope()
    async with trio.open_nursery() as nursery:
        await nursery.start(changes_in, state.saved_directory(), lambda _: pause.cancel())
        while True:
            pause = trio.CancelScope()  # Before reading, so that no change is missed.
            found = await trio.to_thread.run_sync(state.read, endpoints, abandon_on_cancel=True)
            for endpoint, now in zip(endpoints, found, strict=True):
                if told.get(endpoint) != now:
                    told[endpoint] = now
                    tell(endpoint, now)
            with pause:
                await trio.sleep(_READ_INTERVAL)
