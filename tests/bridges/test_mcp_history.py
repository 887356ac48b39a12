"""The `search` and `log` tools."""

import json
import re

from parley_client.text.command_lines import SHOWN_WHOLE
from tests.bridges.test_mcp_tools import A, Client


def pages(client, tool, **arguments):
    """The messages of each page, got by doing as `next` says."""
    while True:
        result = client.use(tool, **arguments)
        assert len(json.dumps(result, ensure_ascii=False).encode()) < SHOWN_WHOLE + 500
        yield result["messages"]
        step = re.search(r"(before|after|offset|cursor) (\d+|\".*\")\.", result.get("next", ""))
        if not step:
            return
        arguments[step[1]] = json.loads(step[2])


def seqs(messages):
    return [each["seq"] for each in messages]


def test_log_pages_both_ways_and_gives_a_long_message_in_parts(routed):
    routed.join("a", "b")
    client = Client(routed)
    long = "".join(f"{n} 語\n" for n in range(3000))[:-1]
    for text in ("x" * (2 << 20), long, *["語" * 900] * 4, *"abcdefgh"):
        client.use("send", **A, to=["b"], text=text)
    routed.send("b", "a", "The last.")
    assert seqs(client.use("log", channel="c", limit=3)["messages"]) == [13, 14, 15]
    for limit in (0, 4):
        back = list(pages(client, "log", channel="c", limit=limit))
        on = list(pages(client, "log", channel="c", limit=limit, after=0))
        for listed in (back[::-1], on):
            assert [seq for page in listed for seq in seqs(page)] == list(range(1, 16))
    assert on[0][0]["cut"] == (2 << 20) - 1000
    assert "".join(each["text"] for [each] in pages(client, "log", channel="c", seq=2)) == long
    for only in ({"sender": "b"}, {"to": "a"}, {"after": 14}):
        assert seqs(client.use("log", channel="c", **only)["messages"]) == [15]
    assert client.use("log", channel="c", before=1) == {"messages": []}
    assert client.use("log", failed=True, channel="c", seq=99).startswith("no_such_message: ")
    for wrong in ({"offset": 5}, {"limit": -1}, {"after": -1}, {"seq": 1, "offset": -1}):
        assert client.use("log", failed=True, channel="c", **wrong).startswith("usage: ")


def test_search_shows_the_match_and_pages_across_channels_while_mail_arrives(routed):
    client = Client(routed)
    sent = []
    for channel in "cd":
        client.use("join", channel=channel, role="a")
    for channel in "cd" * 6:
        text = f"{'語' * 2000} We chose Postgres. {'語' * 2000}"
        seq = client.use("send", channel=channel, role="a", broadcast=True, text=text)["seq"]
        sent.insert(0, (channel, seq))
    found = []
    for page in pages(client, "search", text="POSTGRES", limit=0):
        assert len(page) < len(sent)
        found += page
        client.use("send", **A, broadcast=True, text="Postgres again.")
    assert [(each["channel"], each["seq"]) for each in found] == sent
    hit = found[0]
    assert "We chose Postgres." in hit["text"]
    assert text[hit["offset"] : -hit["cut"]] == hit["text"]
    in_one = pages(client, "search", text="chose", channel="d", limit=4)
    assert [seqs(page) for page in in_one] == [[6, 5, 4, 3], [2, 1]]
    assert client.use("search", text="chose.*") == {"messages": []}
    for wrong in ({"text": ""}, {"text": "a", "cursor": "2"}, {"text": "a", "limit": -1}):
        assert client.use("search", failed=True, **wrong).startswith("usage: ")


def test_an_empty_result_says_if_the_store_has_no_such_channel(world):
    world.join("a")
    client = Client(world)
    for tool, more in {"log": {}, "search": {"text": "x"}, "members": {}}.items():
        assert f"{world.store} has no channel d." in client.use(tool, channel="d", **more)["next"]
        assert "next" not in client.use(tool, channel="c", **more)
