"""Transcripts and rosters, which any program may have written."""

import json
from pathlib import Path

from parley_client.errors import ParleyError
from parley_client.operations import (
    channels,
    dropping,
    history,
    inbox,
    membership,
    pruning,
    receiving,
    searching,
    sending,
)
from parley_client.store import records
from parley_client.store.channel import perform
from parley_client.store.envelopes import any_envelope
from parley_client.store.home import Store
from parley_client.store.index import Index
from parley_client.store.index_files import IndexFiles
from tests.fuzz import scratch
from tests.fuzz.scratch import lines, message

TRANSCRIPTS = [
    scratch.TRANSCRIPT,
    lines(message("[ack #1] ok", "b", to=["a", None], closed=True, seq=7), message("é", replyTo=7)),
    lines(message("", broadcast=False, seq=2, id="k"), {}, {"text": 1}, {"more": [{"deep": []}]}),
    records.BOM + scratch.TRANSCRIPT.replace(b"\n", b"\r\n \r") + b'{"text":"\xff"}\n{"text":"to',
]
ROSTERS = [
    scratch.ROSTER,
    lines(
        {"ts": "2020-01-01T00:00:00Z", "role": "a", "sid": "s", "wake": "Claude", "claudePid": 1},
        {"role": "a", "sid": "a", "wake": "never", "parleyWake": "opencode", "previousSid": "s"},
        {"role": "b", "sid": "b", "wake": "codex", "forced": True},
        {"role": "b", "sid": "b", "kind": "remove", "byRole": "a", "bySid": "a"},
    ),
    records.BOM + scratch.ROSTER.replace(b"\n", b"\r\n\r\n") + b'[]\n{"role":"to',
]
# An index is only saved once it has this many lines.
_PADDING = lines(message("padding", to=["z"])) * 64


def _numbered(data):
    """The rule of docs/format.md, in the plainest way: each seq, with its line."""
    found, seq = [], 0
    for line in data.removeprefix(records.BOM).splitlines():
        if (record := records.decode(line)) is not None:
            stored = record.get("seq")
            seq = max(seq + 1, stored if type(stored) is int and stored < 2**53 else 0)
            found.append((seq, line, record))
    return found


def _indexed(chunks):
    index = Index(IndexFiles(Store().state, "unsaved"))
    for chunk in chunks:
        index.add(chunk)
    return [index.entry(at) for at in range(len(index))], index.totals(), index.count(any_envelope)


def check_index(data):
    """Numbering follows the rule however lines arrive, and a tombstone disturbs none of it."""
    *whole, rest = data.split(b"\n")
    entries, totals, count = _indexed([data])
    assert _indexed([*(line + b"\n" for line in whole), rest]) == (entries, totals, count)
    expected = _numbered(data)
    stored = [(seq, data[at : at + size].rstrip(b"\r\n")) for seq, at, size in entries]
    assert stored == [(seq, line) for seq, line, _ in expected]
    assert count == sum(not records.is_dropped(record) for *_, record in expected)
    for seq, line, record in expected:
        assert records.as_message(seq, record)["seq"] == seq
        if (tombstone := records.tombstone(record, len(line))) is not None:
            left = records.decode(tombstone)
            assert len(tombstone) == len(line) and left and records.is_dropped(left), tombstone
            assert _numbered(tombstone)[0][0] == _numbered(line)[0][0], tombstone


def _do(store, operation, **params):
    result = perform(operation, store, params)
    json.dumps(result, allow_nan=False)  # The daemon must be able to send it.
    return result


def _log(store):
    page = _do(store, history.messages_log, channel="c", limit=0, after=0)
    return [(each["seq"], each["text"]) for each in page["messages"]]


def _refused_whole(store, data, name):
    """True if the file is not UTF-8 at all, and then it must be said and the file left alone."""
    try:
        _do(store, membership.join, channel="c", role="new", sid="new", wake="never", force=True)
    except ParleyError as error:
        if error.code == "wake_immutable":
            return True
        assert error.code == "bad_encoding" and not _numbered(data.partition(b"\n")[0]), error
        assert Path(store.channels.path, name).read_bytes().startswith(data)
        return True
    return False


def _survey(store):
    _do(store, channels.channels_list)
    _do(store, membership.members_list, channel="c")
    _do(store, inbox.inbox, sid="b")
    _do(store, pruning.prune_find)


def check_transcript(data):
    """Whatever is there, the next send works, and neither it nor a drop changes anything else."""
    data += (b"\n" + _PADDING) * (len(data) % 2)
    kept = [(s, r.get("text") or "") for s, _, r in _numbered(data) if not records.is_dropped(r)]
    with scratch.store(transcript=data) as store:
        if _refused_whole(store, data, "c.jsonl"):
            return
        assert _log(store) == kept
        _survey(store)
        _do(store, history.messages_log, channel="c", since=0.0)
        _do(store, searching.messages_search, text="o")
        seat = {"channel": "c", "role": "a", "sid": "a"}
        seq = _do(store, sending.send, **seat, id="\N{SNOWMAN}" * 9, text="next", to=["b"])["seq"]
        page = _do(store, receiving.recv, channel="c", role="b", sid="b", last_seen=0)
        assert page["messages"][-1]["seq"] == seq
        kept.append((seq, "next"))
        try:
            _do(store, dropping.drop, channel="c", seq=kept[0][0], force=True)
            del kept[0]
        except ParleyError as error:
            assert error.code == "not_droppable", error
        assert _log(Store(store.path)) == _log(Store(store.path, trust_index=False)) == kept


def check_roster(data):
    """Whatever is there, a newcomer can join and send, and takes nobody else's role away."""

    def others(store):
        members = _do(store, membership.members_list, channel="c")["members"]
        return {each["role"]: each["sid"] for each in members if each["role"] != "new"}

    with scratch.store(roster=data) as store, scratch.store(roster=data) as untouched:
        if _refused_whole(store, data, "c.roster.jsonl"):
            return
        _survey(store)
        seat = {"channel": "c", "role": "new", "sid": "new"}
        assert _do(store, sending.send, **seat, id="x", text="hi", broadcast=True)["seq"] == 3
        assert others(Store(store.path)) == others(untouched)
