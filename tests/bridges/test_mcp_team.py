"""Tasks and hand-over through the MCP tools."""

import pytest

from tests.bridges.test_mcp_tools import A, B, Client


@pytest.fixture
def client(world):
    client = Client(world)
    for seat in (A, B):
        client.use("join", **seat)
    return client


def listed(client, **more):
    found = client.use("tasks", channel="c", **more)["tasks"]
    return [(each["seq"], each["holder"], each["state"]) for each in found]


def test_a_task_is_claimed_released_handed_over_and_done(client):
    assert client.use("send", **A, broadcast=True, task=True, text="Parse.")["seq"] == 1
    client.use("send", **A, to=["b"], task=True, after=[1], text="Test.")
    advice = client.use("recv", **B, last_seen=0)["next"]
    assert "send with ack 1" in advice and "Do not start task #2" in advice
    assert client.use("send", **B, ack=1, text="Mine.")["task"]["holder"] == "b"
    assert client.use("release", **B, seq=1)["state"] == "open"
    client.use("send", **B, ack=1, text="Mine after all.")
    assert client.use("handoff", **B, note="Half done.")["tasks"] == [1, 2]
    joined = client.use("join", **B)
    assert "handed over" in joined["next"] and "send with done SEQ" in joined["next"]
    assert "Then do your tasks." in joined["next"]
    assert client.use("send", **B, done=1, text="Parsed.")["freed"] == [2]
    assert listed(client) == [(2, "b", "claimed")]
    assert [row[2] for row in listed(client, done_too=True)] == ["done", "claimed"]
    assert client.use("send", failed=True, **B, done=1, text="Again.").startswith("task_done: ")
    assert {each["state"] for each in client.use("members", channel="c")["members"]} == {"unknown"}


def test_task_arguments_are_read_loosely(client):
    client.use("send", **A, to="b", task="true", after=0, done=0, text="First.")
    client.use("send", **A, to="b", task=True, after=[0], text="Second.")
    for after in (1, "#1", "1, 2", "[1,2]", ["1", 2.0]):
        sent = client.use("send", **A, to="b", task=True, after=after, text="Later.")
        assert sent["task"]["waitsFor"] == ([1] if after in (1, "#1") else [1, 2])
    refusal = client.use("send", failed=True, **A, to="b", task=True, after="soon", text="No.")
    assert "a list of seqs" in refusal
    client.use("send", **B, to="a", done=True, reply_to=1, text="Done.")
    client.use("send", **B, to="a", done="#2", reply_to=2, text="Done.")
    assert {row[2] for row in listed(client)} == {"claimed"}


def test_a_long_list_comes_in_pages(client):
    for number in range(31):
        client.use("send", **A, to=["b"], task=True, text=f"Part {number}.")
    assert client.use("tasks", channel="c")["next"] == "For the other 1, tasks with after 30."
    assert listed(client, after=30) == [(31, "b", "claimed")]
    joined = client.use("join", **B)
    assert len(joined["tasks"]) == 10 and "You hold 31 tasks" in joined["next"]


def test_a_release_and_a_hand_over_are_safe_to_repeat(client, world):
    client.use("send", **A, to=["b"], task=True, text="Parse.")
    for tool, more in (("release", {"seq": 1}), ("handoff", {"note": "Bye."})):
        assert client.use(tool, **B, **more, id=tool) == client.use(tool, **B, **more, id=tool)
    assert len(world.log()) == 3
