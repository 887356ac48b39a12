"""One client's connection. However it misbehaves, only it is affected."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext

import trio

from parleyd.methods import Methods
from parleyd.outbox import Outbox
from parleyd.peer import STALL_TIMEOUT, Peer
from parleyd.rpc import INVALID_REQUEST, MAX_LINE, Line, failure

_MAX_WAITS = 64

_HANG_UP_CHECK = 5.0


class _LineTooLong(Exception):
    pass


async def serve_connection(peer: Peer, methods: Methods) -> None:
    """Calls run in the order sent, except that those that wait do not hold up the rest."""
    outbox = Outbox(peer)
    waits = trio.Semaphore(_MAX_WAITS)
    # Waits that still count, although the client may have their answers and have asked again.
    answered: set[Line] = set()

    async def write(answer: str | None) -> None:
        if answer:
            outbox.put(answer)
        if not await outbox.flush():
            nursery.cancel_scope.cancel()

    async def respond_later(line: Line) -> None:
        def send_early(answer: str) -> None:
            answered.add(line)
            outbox.put(answer)

        answer = await line.answer(methods, peer.has_gone, send_early)
        answered.add(line)
        await write(answer)
        answered.remove(line)
        waits.release()
        if finished and waits.value == _MAX_WAITS:
            nursery.cancel_scope.cancel()

    finished = False
    async with trio.open_nursery() as nursery:
        nursery.start_soon(outbox.hurry_when_cancelled)
        try:
            async with aclosing(_lines(peer.stream)) as lines:
                async for data in lines:
                    line = Line(data)
                    if not line.waits:
                        await write(await line.answer(methods, peer.has_gone, outbox.put))
                    elif waits.value or answered:
                        await waits.acquire()
                        nursery.start_soon(respond_later, line)
                    else:
                        await write(line.refuse(f"The limit is {_MAX_WAITS} waits per connection"))
        except _LineTooLong:
            await write(failure(INVALID_REQUEST, f"A line's limit is {MAX_LINE >> 20} MiB"))
        except (trio.BrokenResourceError, trio.TooSlowError):
            pass
        else:
            finished = True
            while waits.value < _MAX_WAITS and not peer.has_gone():
                await trio.sleep(_HANG_UP_CHECK)
        nursery.cancel_scope.cancel()


async def _lines(stream: trio.abc.ReceiveStream) -> AsyncGenerator[bytes, None]:
    buffer = bytearray()
    while True:
        with trio.fail_after(STALL_TIMEOUT) if buffer else nullcontext():
            data = await stream.receive_some()
        # A last line without its newline is a request too, as `printf … | nc` sends it.
        *ends, rest = (data or b"\n").split(b"\n")
        for end in ends:
            buffer += end
            if buffer and not buffer.isspace():
                yield bytes(buffer)
            buffer.clear()
        buffer += rest
        if len(buffer) > MAX_LINE:
            raise _LineTooLong
        if not data:
            return
