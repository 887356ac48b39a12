"""Tool arguments as models really give them."""

import json

import pytest

from parley_client import ParleyError
from parley_client.bridges.mcp import arguments
from parley_client.bridges.mcp.tools import TOOLS
from tests.bridges.test_mcp_tools import A, B, Client

NEEDED = {
    "join": A,
    "send": A | {"text": "Hello."},
    "recv": A | {"last_seen": 1},
    "members": {"channel": "c"},
    "inbox": {},
    "leave": A,
    "search": {"text": "word"},
    "log": {"channel": "c"},
    "tasks": {"channel": "c"},
    "release": A | {"seq": 1},
    "handoff": A | {"note": "Half done."},
}


def read(tool, given):
    return arguments.read(TOOLS[tool], NEEDED[tool] | given, None)


@pytest.mark.parametrize("tool", TOOLS)
def test_an_empty_value_leaves_any_optional_argument_out(tool):
    plain = TOOLS[tool](**NEEDED[tool])
    for name in TOOLS[tool].__match_args__:
        for empty in (None, "", " ", [], {}, [""], "[]", False):
            assert name in NEEDED[tool] or read(tool, {name: empty}) == plain, (name, empty)


@pytest.mark.parametrize(
    ("tool", "name", "forms", "meant"),
    [
        ("send", "ack", [0, "0", 0.0, "#0", "null", "None"], None),
        ("send", "reply_to", [0, "0"], None),
        ("send", "reply_to", [3, "3", 3.0, "3.0", "#3", " 3 "], 3),
        ("send", "to", ["b", " b ", "@b", '["b"]', ["b", ""], "b,"], ["b"]),
        ("send", "to", ["a,b", "a, b", '["a", "b"]', "['a','b']", ["a,b"]], ["a", "b"]),
        ("send", "to", [7, [7], "7"], ["7"]),
        ("send", "to", [["none"]], ["none"]),
        ("send", "broadcast", ["true", "True", 1, "1", "yes"], True),
        ("send", "close", ["false", "FALSE", 0, "0", "no", "null"], False),
        ("send", "id", [7, "7"], "7"),
        ("send", "id", [" #a,b "], " #a,b "),
        ("send", "id", [0], None),
        ("join", "force", ["false"], False),
        ("join", "channel", [42, "#42", " 42\n", ["42"]], "42"),
        ("recv", "last_seen", [0, "0", 0.0, "#0"], 0),
        ("recv", "limit", [0, "0"], 0),
        ("recv", "wait", [30, "30", 30.0, "30s", "30 seconds"], 30),
        ("recv", "wait", [0.5, "0.5"], 0.5),
        ("recv", "sender", [["b"], "@b"], "b"),
        ("search", "text", [404], "404"),
        ("log", "after", [0, "0"], 0),
        ("log", "before", [0], None),
        ("log", "seq", [0], None),
    ],
)
def test_a_clear_meaning_is_taken(tool, name, forms, meant):
    assert [getattr(read(tool, {name: form}), name) for form in forms] == [meant] * len(forms)


@pytest.mark.parametrize("text", ["", " 3 ", "null", '["a"]', "#3", "a,b", "false", "@b"])
def test_text_is_never_altered(text):
    assert read("send", {"text": text}).text == read("search", {"text": text}).text == text


def test_the_whole_call_may_be_loose():
    meant = TOOLS["recv"](**A, last_seen=2)
    for key in ("lastSeen", "last-seen", "LAST_SEEN"):
        assert arguments.read(TOOLS["recv"], A | {key: 2}, None) == meant
    assert arguments.read(TOOLS["recv"], json.dumps(A | {"last_seen": 2}), None) == meant
    assert read("members", {"role": "a", "unknown": None}) == TOOLS["members"]("c")
    for given in ({"ack": 3, "reply_to": "#3"}, {"ack": True, "replyTo": 3}):
        assert read("send", given) == TOOLS["send"](**NEEDED["send"], ack=3)


@pytest.mark.parametrize(
    ("tool", "name", "forms"),
    [
        ("send", "ack", [True, "yes", 1.5, "3,4", [3, 4], "9" * 5000]),
        ("send", "text", [None, 1.10, True, ["a"], {"a": 1}]),
        ("send", "to", [True, {"b": 1}, [["b"]], ["b", None], 1.5]),
        ("send", "to", ["null", "None", "undefined", "false", "all", "everyone"]),
        ("send", "broadcast", ["all", 2, ["b"]]),
        ("send", "message", ["Hello."]),
        ("join", "role", [None, "", True, "a,b"]),
        ("recv", "last_seen", [None, "", False, True, "latest", [], 2**63]),
        ("recv", "wait", [True, "forever", "5m", "nan"]),
        ("recv", "sender", [["a", "b"], "a,b"]),
    ],
)
def test_an_unclear_one_is_refused_by_name(tool, name, forms):
    for form in forms:
        with pytest.raises(ParleyError, match=name) as refusal:
            read(tool, {name: form})
        assert refusal.value.code == "usage" and len(refusal.value.message) < 300


def test_loose_calls_store_what_was_meant_and_unclear_ones_nothing(world):
    world.join("a", "b")
    client = Client(world)
    filler = {"ack": 0, "reply_to": 0, "id": "", "broadcast": False, "to": [], "quiet": "false"}
    for _ in range(2):  # An empty id is no key, so the second is not a repeat.
        client.use("send", **A, **filler | {"to": "b", "text": " [1] "})
    read = client.use("recv", **B, last_seen="0", sender="", wait=0)
    assert [(each["to"], each["text"]) for each in read["messages"]] == [(["b"], " [1] ")] * 2
    client.use("send", **B, **filler | {"ack": "#1", "to": "a", "text": "On it."})
    assert world.log()[-1]["text"] == "[ack #1] On it."
    for unclear in (
        {},
        {"to": "a", "broadcast": "true"},
        {"to": "a b"},
        {"ack": 1, "to": "z"},
        {"ack": 1, "reply_to": 2},
        {"ack": True},
        {"reply_to": 1, "replyTo": 2},
    ):
        refusal = client.use("send", failed=True, **B, text="No.", **filler | unclear)
        assert refusal.startswith(("usage: ", "invalid_name: ")), unclear
    assert len(world.log()) == 3
