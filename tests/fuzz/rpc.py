"""The daemon's side of a connection, from its bytes to the store and back."""

from collections import Counter

import trio

from parley_client.store.changes import Changes
from parley_client.wake.daemon import DaemonCourier
from parleyd.connection import serve_connection
from parleyd.methods import Methods, waits
from parleyd.peer import Peer
from tests.fuzz import answers, scratch
from tests.fuzz.scratch import lines

# How long calls that wait may go on once all others are answered.
_LINGER = 0.01


def call(method, key=1, /, **params):
    return {"jsonrpc": "2.0", "id": key, "method": method, "params": params}


_C = {"channel": "c"}
_A, _B = ({**_C, "role": role, "sid": role} for role in "ab")
_FILTER = {"sender": "a", "to": "b", "since": 1.5}
SEEDS = [
    lines(call("join", **_C, role="d", sid="d", wake="codex", force=True), call("whoami", sid="d")),
    lines(call("send", "k", **_A, id="x", text="é", to=["b"], close=True, last_seen=1)),
    lines(call("send", **_B, id="y", text="ok", ack=1), call("wake", 2, **_C, seq=1)),
    lines(call("send", **_B, id="k1", text="no", reply_to=1, broadcast=True, expect_new=False)),
    lines(call("recv", **_B, last_seen=0, limit=1, max_chars=2), call("inbox", 2.5, sid="b")),
    lines(call("recv.wait", **_B, last_seen=0, newer_than=0, start=0, sender="a", timeout=0)),
    lines(call("members.wait", **_C, roles=["z"]), call("members.list", None, **_C)),
    lines(call("members.remove", **_A, member="b", repeat=True), call("leave", 2, **_A)),
    lines(call("messages.log", **_C, limit=1, after=0, before=9, **_FILTER)),
    lines(call("messages.wait", **_C, after=0, timeout=1, **_FILTER)),
    lines(call("messages.search", **_C, text="o", limit=1), call("messages.show", 2, **_C, seq=1)),
    lines(call("drop.find", **_A, force=True), call("drop", 2, **_A, seq=1)),
    lines([call("prune.find", days=1), call("prune", 2, **_C, days=1), call("channels.list", 3)]),
    lines(call("session.register", sid="s", wake="pi", session="s", key="s", pid=0, follow=True)),
    lines(call("bridge.next", key="s", timeout=0, first=True, error="no")),
    b'\xef\xbb\xbf{"jsonrpc":"2.0","method":"daemon.status"}\r\n\r\n[]\n[1]\n{\n"\xff"',
]


# Calls that do not wait are answered in order, so this one's answer is the last of those.
_LAST = call("daemon.status", "the last call, which shows that the connection still works")


class _Client:
    """The two methods of a stream that a connection uses."""

    def __init__(self, data):
        self._pieces = iter(scratch.pieces(data))
        self.answers = []
        self.served = trio.Event()

    async def receive_some(self):
        await trio.lowlevel.checkpoint()
        return next(self._pieces, b"")

    async def send_all(self, data):
        assert data.index(b"\n") == len(data) - 1, data
        self.answers.append(scratch.strict_json(data))
        if _LAST["id"].encode() in data:
            self.served.set()


async def _converse(store, client):
    changes = Changes(store)
    courier = DaemonCourier(store, changes)
    async with trio.open_nursery() as nursery:

        async def hang_up():
            await client.served.wait()
            nursery.cancel_scope.deadline = trio.current_time() + _LINGER

        await nursery.start(courier.run)
        nursery.start_soon(hang_up)
        methods = Methods(store, changes, courier, lambda: None)
        await serve_connection(Peer(client, lambda: False), methods)
        nursery.cancel_scope.cancel()


def _owed(value):
    """The ids that one line's answer holds. None stands for a request whose id is unknown."""
    if isinstance(value, list) and not 0 < len(value) <= 100:
        return [None]
    return [
        each.get("id") if isinstance(each, dict) and answers.is_id(each.get("id")) else None
        for each in answers.members(value)
        if not _is_notification(each)
    ]


def _is_notification(value):
    match value:
        case {"jsonrpc": "2.0", "method": str()} if "id" not in value:
            return isinstance(value.get("params", {}), dict | list)
    return False


def check(data):
    """Each request gets one valid answer, wherever the bytes were cut. One that waits may not."""
    data += b"\n" + lines(_LAST).rstrip()
    client = _Client(data)
    with scratch.store() as store:
        trio.run(_converse, store, client)
    given = [response for answer in client.answers for response in answers.members(answer)]
    for response in given:
        answers.check_response(response)
    due, optional = Counter(), Counter()
    for value in answers.requests(data):
        may_wait = any(
            isinstance(c, dict) and waits(c.get("method")) for c in answers.members(value)
        )
        (optional if may_wait else due).update(map(repr, _owed(value)))
    ids = Counter(repr(response["id"]) for response in given)
    assert due <= ids <= due + optional, (due, optional, given)
