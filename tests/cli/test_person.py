"""The role `human`, which needs no join."""

import pytest

from parley_client.operations import person
from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.transport.router import Router
from tests.cli.helpers import refused, run, seqs

pytestmark = pytest.mark.in_process


def unread(world):
    """The person's count, on which all that show one must agree."""
    (member,) = (m for m in run(world, "members list c --json").json if m["role"] == "human")
    (channel,) = run(world, "channels list --json").json
    (box,) = run(world, "inbox --as human --sid any --json").json
    (preview,) = run(world, "admin prune c --dry-run --json").json
    counts = {channel["unread"]["human"], box["unread"], preview["unread"].get("human", 0)}
    assert counts == {member["unread"]}
    return member["unread"]


def questions(world):
    with open_channel(Store(str(world.store)), "c") as files:
        return person.questions(files)


def test_mail_that_names_the_person_is_counted_until_it_is_printed(pair):
    roster = (pair.channels / "c.roster.jsonl").read_bytes()
    run(pair, "send c --as a --broadcast -m all")
    assert [each["role"] for each in run(pair, "members list c --json").json] == ["a", "b"]
    pair.send("a", "human", "Which\n  one?")
    pair.send("b", "human", "x" * 5000)
    assert unread(pair) == 2
    first, second = questions(pair)["questions"]
    assert (first["seq"], first["excerpt"], len(second["excerpt"])) == (2, "Which one?", 200)
    assert pair.recv("human", 3) == []
    assert unread(pair) == 2
    assert seqs(pair.recv("human", 0, "--limit", "1")) == [2]
    assert unread(pair) == 1
    assert seqs(pair.recv("human", 2, "--wait", "--sid", "elsewhere")) == [3]
    assert unread(pair) == 0
    assert (pair.channels / "c.roster.jsonl").read_bytes() == roster
    assert not list(pair.channels.glob("*.cursor"))
    assert refused(pair, "leave c --as human") == "not_joined"
    assert refused(pair, "recv typo --as human --last-seen 0") == "not_joined"


@pytest.mark.parametrize("holder", [None, "parley-watch", "program"])
def test_the_viewer_and_a_shell_share_the_role(pair, holder):
    if holder:
        run(pair, f"join c --as human --sid {holder} --wake never")
    pair.send("a", "human", "one")
    pair.send("a", "human", "two")
    run(pair, "send c --as human --sid parley-watch --broadcast -m mine")
    pair.send("human", "human,a", "mine too")
    router = Router(Store(str(pair.store)))
    router.call(person.person_read, channel="c", seq=1)
    router.close()
    assert unread(pair) == 1
    run(pair, "send c --as human --reply-to 2 -m answer")
    assert unread(pair) == 0
    for sid in ("human", "parley-watch", "program"):
        assert seqs(pair.recv("human", 0, "--sid", sid)) == [1, 2]
    run(pair, "send c --as a --broadcast -m all")
    assert (unread(pair), questions(pair)["unread"]) == (1 if holder else 0, 0)


def test_joining_and_leaving_keep_the_read_position(pair):
    pair.send("a", "human", "one")
    pair.recv("human")
    run(pair, "join c --as human --sid parley-watch --wake never")
    pair.join("human")
    pair.send("a", "human", "two")
    assert unread(pair) == 1
    run(pair, "leave c --as human")
    assert unread(pair) == 1
    run(pair, "join c --as human --sid first --wake never")
    assert refused(pair, "join c --as human --sid second --wake never") == "role_taken"
    run(pair, "join c --as human --sid second --wake never --force")
    assert refused(pair, "send c --as human --sid first --to a -m late") == "role_taken"
