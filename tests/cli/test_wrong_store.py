"""A command that finds no such channel says so, and names the store in which it looked."""

import pytest

from parley_client import Channel, ParleyError
from parley_client.cli.commands import COMMANDS
from parley_client.cli.output import Output
from parley_client.cli.parser import parser_for
from tests.cli.helpers import run
from tests.support import posix_only

pytestmark = pytest.mark.in_process

# Each line's exit code, and the code of its error.
LINES = {
    "recv c --as b --last-seen 0": (1, "not_joined"),
    "recv c --as b --last-seen 3 --wait": (1, "not_joined"),
    "recv c --as b": (1, "usage"),
    "recv c --last-seen 0": (1, "usage"),
    "send c --as a --to b -m x": (1, "not_joined"),
    "leave c --as a": (1, "not_joined"),
    "handoff c --as a -m x": (1, "not_joined"),
    "status c": (0, None),
    "tasks c": (0, None),
    "tasks release c 1 --as a": (1, "not_joined"),
    "members remove c b --as a": (1, "not_joined"),
    "members wait c a -t 0.01": (2, "timeout"),
    "members list c": (0, None),
    "messages log c": (0, None),
    "messages show c 1": (1, "no_such_message"),
    "messages search x c": (0, None),
    "messages export c": (0, None),
    "drop c --as a -y": (0, None),
    "drop c --force --seq 1 -y": (1, "no_such_message"),
    "join c --as a --wake never --force": (0, None),
}


def check(world, store):
    for line, (exit_code, error) in LINES.items():
        said = run(world, f"{line} --json", code=exit_code).notes
        texts = [each.get("error") or each["note"] for each in said.values()]
        assert any(store in text and "has no channel c." in text for text in texts), line
        assert [code for code, each in said.items() if "error" in each] == [error] * bool(error)
    for line in LINES:  # The last one has made the channel.
        if "--wait" not in line:
            assert "no channel" not in run(world, line, code=None).err, line


def test_on_both_routes(routed):
    check(routed, routed.store.name)


@posix_only("PARLEY_SOCKET")
def test_through_a_socket(world):
    world.start_daemon()
    world.env |= {"PARLEY_SOCKET": world.socket, "PARLEY_HOME": str(world.home / "unused")}
    check(world, "The store ")
    assert "unused" not in run(world, "members list d").err


def test_every_command_that_names_a_channel_is_listed():
    def names_one(words):
        return "channel" in [each.dest for each in parser_for(words, Output(json=False)).declared]

    untested = {w for w in COMMANDS if names_one(w) and not any(x.startswith(w) for x in LINES)}
    # The first is for a channel that is yet to be made, and the viewer's own tests have the second.
    # A team's commands take a channel as the team's name, and look it up in the team's record.
    assert {each for each in untested if not each.startswith("team ")} == {"prompt", "watch"}


def test_the_store_is_named_in_full_also_where_no_channel_is(world):
    for line in ("whoami --sid s", "inbox --sid s", "channels list", "members list c"):
        assert str(world.store) in run(world, line).err
    with Channel("c", "b", home=world.store) as channel, pytest.raises(ParleyError) as refused:
        channel.receive(0)
    assert f"{world.store} has no channel c" in refused.value.message
    assert not world.store.exists()


def test_a_wait_that_times_out_names_the_roles_that_are_missing(pair):
    error = run(pair, "members wait c a late b later late -t 0.01", code=2).err
    assert error == "Still missing after 0.01 s: late, later.\n"


@posix_only("PARLEY_SOCKET")
def test_a_store_that_cannot_be_asked_hides_no_other_error(world):
    world.env["PARLEY_SOCKET"] = str(world.home / "none")
    assert list(run(world, "recv c --last-seen 0 --json", code=1).notes) == ["usage"]
