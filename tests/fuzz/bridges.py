"""The bridges' side of their pipes: MCP with the real tools, and Pi's and OpenCode's frames."""

import threading
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import trio

from parley_client.bridges import frames, stdio
from parley_client.bridges.mcp import toolbox
from parley_client.harnesses.table import BY_NAME
from parley_client.store import records
from parley_client.store.home import Store
from parley_client.store.session_states import STATES
from parley_client.transport.router import Router
from tests.fuzz import answers, scratch
from tests.fuzz.rpc import call
from tests.fuzz.scratch import lines
from tests.support import TIMEOUT


def _tool(name, key=1, **arguments):
    return call("tools/call", key, name=name, arguments=arguments)


_HELLO = {"protocolVersion": "2025-06-18", "clientInfo": {"name": "codex-mcp-client"}}
_A, _B = ({"channel": "c", "role": role} for role in "ab")
MCP = [
    lines(call("initialize", **_HELLO), {"method": "notifications/initialized"}, call("ping", "k")),
    lines([call("tools/list"), call("resources/list", 2)], {"id": 3, "result": {}}),
    lines(_tool("join", channel="c", role="d", force=True), _tool("members", 2, channel="c")),
    lines(_tool("send", **_A, text="é", to=["b"], close=True, id="x", broadcast=False)),
    lines(_tool("send", **_B, text="ok", ack=1), _tool("send", 2, **_B, text="no", reply_to=1)),
    lines(_tool("recv", **_B, last_seen=0, limit=1, max_chars=2), _tool("leave", 2, **_A)),
    lines(_tool("send", **_B, text="ok", ack="#1", replyTo=1.0, to='["a"]', id="", quiet="no")),
    lines(_tool("search", text="e", cursor="c:2"), _tool("log", 2, channel="c", seq=1, offset=1)),
    lines(_tool("log", channel="c", after=0, before=3, sender="a", to="b", limit="1")),
    lines(call("tools/call", name="inbox", arguments={"role": "b"}, _meta={"threadId": "t"})),
    lines(
        _tool("recv", **_B, last_seen=2, wait=5, sender="a"),
        {"method": "notifications/cancelled", "params": {"requestId": 1}},
    ),
    b'\xef\xbb\xbf{"id":1,"method":"ping"}\r\n\r\n7\n{\n"\xff"\n',
]
FRAMES = [
    lines({"type": "state", "state": "limited", "since": 1.5, "detail": "é", "directory": "/"}),
    lines({"id": "1", "success": True}, {"id": "2", "success": False, "error": "busy"}),
    lines({"id": "2", "success": False}, {"id": "2", "success": True}, {"id": 1, "success": "yes"}),
    b'\xef\xbb\xbf{"id":"1","success":true}\r\n\r\n[]\n{\n"\xff"\n',
]


class _Pipes:
    """Stands in for descriptors 0 and 1. Input begins and ends when those two tests say so."""

    def __init__(self, data, may_begin, may_end):
        self._pieces = iter(scratch.pieces(data))
        self._may_begin, self._may_end = may_begin, may_end
        self.changed = threading.Condition()
        self.written = []

    def read(self, descriptor, size):
        with self.changed:
            assert self.changed.wait_for(self._may_begin, TIMEOUT)
            if not (piece := next(self._pieces, b"")):
                assert self.changed.wait_for(self._may_end, TIMEOUT)
        return piece

    def write(self, descriptor, line):
        assert line.index(b"\n") == len(line) - 1, line
        with self.changed:
            self.written.append(scratch.strict_json(line))
            self.changed.notify_all()
        return len(line)

    @contextmanager
    def installed(self):
        run_sync = trio.to_thread.run_sync

        # A bridge exits and leaves its threads behind. Here they would meet the next input.
        def to_the_end(*arguments, abandon_on_cancel=False, **options):
            return run_sync(*arguments, **options)

        with patch.object(stdio, "os", self), patch.object(trio.to_thread, "run_sync", to_the_end):
            yield


def _is_owed(message):
    is_response = not isinstance(message.get("method"), str) and message.keys() & {
        "result",
        "error",
    }
    return type(message.get("id")) in (str, int) and not is_response


def check_mcp(data):
    """Each request gets one valid answer, and no tool fails in a way that nobody declared."""
    due, optional = Counter(), Counter()
    values = list(answers.requests(data))
    any_cancelled = "notifications/cancelled" in repr(values)
    for value in values:
        calls = [each for each in answers.members(value) if isinstance(each, dict)]
        # The end of input cancels a tool that is still waiting, and with it the rest of its batch.
        may_lapse = "tools/call" in repr(value) and (any_cancelled or "'wait'" in repr(value))
        (optional if may_lapse else due).update(each["id"] for each in calls if _is_owed(each))

    def responses():
        return [each for line in pipes.written for each in answers.members(line)]

    def ids():
        return Counter(each["id"] for each in responses() if each["id"] is not None)

    pipes = _Pipes(data, lambda: True, lambda: due <= ids())
    with scratch.store() as store, pipes.installed():
        toolbox.serve(Router(store), None)
    for response in responses():
        answers.check_response(response)
        for part in response.get("result", {}).get("content", ()):
            assert not part["text"].startswith("internal"), response
    assert due <= ids() <= due + optional, (due, optional, responses())


def check_frames(data):
    """Of two notices, each is settled by the first well-formed frame with its id, and no other."""
    expected, settled = {}, {}
    for value in answers.requests(data):
        match value:
            case {"id": "1" | "2" as key, "success": bool(success)}:
                expected.setdefault(key, success)

    class TwoNotices:
        def __init__(self, store, session, deliver, ask_daemon):
            self._deliver = deliver

        def claim(self):
            return True

        def report(self, state):
            assert state.state in STATES and records.encode(state._asdict())

        async def keep_saved(self):
            await trio.sleep_forever()

        def close(self):
            pass

        async def run(self):
            async with trio.open_nursery() as nursery:
                for text in "xy":
                    nursery.start_soon(self._notify, text)
            await trio.sleep_forever()

        async def _notify(self, text):
            settled[text] = await self._deliver(text)
            with pipes.changed:
                pipes.changed.notify_all()

    pipes = _Pipes(data, lambda: len(pipes.written) == 3, lambda: len(settled) >= len(expected))
    with patch.object(frames, "ReportingCourier", TwoNotices), pipes.installed():
        frames.serve(Router(Store()), BY_NAME["pi"], "s")
    _, *notices = pipes.written
    keys = {notice["notification"]: notice["id"] for notice in notices}
    assert {keys[text]: error is None for text, error in settled.items()} == expected
    assert all(len(error) < 300 for error in settled.values() if error)
