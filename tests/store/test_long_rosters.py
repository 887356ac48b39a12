"""A long roster is read from its saved holders, and says what a replay from the top would say."""

import json
import shutil
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parley_client.errors import ParleyError
from parley_client.operations import membership, pruning, receiving, sending
from parley_client.store import records, roster_cache
from parley_client.store.home import Store
from parley_client.store.roster import Roster
from tests.store.local import Local, line
from tests.support import posix_only

CLEARS = 150
LAST = f"s{CLEARS}"


def event(role, sid, **more):
    return json.dumps({"ts": f"at {sid}", "role": role, "sid": sid, **more}).encode() + b"\n"


def append(c, data):
    with c.roster.open("ab") as file:
        file.write(data)


def read(c):
    return Roster(Store(c.store.path), c.name)


def holders(c):
    return {role: claim.sid for role, claim in read(c).members.items()}


@pytest.fixture
def long(c):
    """x has had the ids s0 to LAST. Line 3 is damaged, and gone has left."""
    append(c, b"noise\n" + event("gone", "g") + event("gone", "g", kind="remove", byRole="a"))
    append(c, event("x", "s0"))
    append(c, b"".join(event("x", f"s{n + 1}", previousSid=f"s{n}") for n in range(CLEARS)))
    read(c)
    c.cache = c.state / "c.holders"
    assert c.cache.exists()
    return c


def check_whole(c):
    roster = read(c)
    assert holders(c) == {"a": "a", "b": "b", "x": LAST}
    assert (roster.owner, roster.damaged_lines) == ("a", [3])
    assert roster.members["x"].sids == {f"s{n}" for n in range(CLEARS + 1)}
    assert roster.members["x"].since == "at s0"


def test_only_the_lines_after_the_saved_ones_are_replayed_also_in_a_copy(long, monkeypatch):
    long.store = Store(str(shutil.copytree(long.store.path, long.store.path + "-copy")))
    decoded, decode = [], records.decode_object
    monkeypatch.setattr(records, "decode_object", lambda each: decoded.append(1) or decode(each))
    check_whole(long)
    assert len(decoded) < 10


def test_an_edit_in_the_middle_that_keeps_the_length(long):
    data = long.roster.read_bytes()
    long.roster.write_bytes(data.replace(b'"previousSid": "s70"', b'"previousXid": "s70"'))
    claim = read(long).members["x"]
    assert (claim.since, len(claim.sids)) == ("at s71", CLEARS - 70)


def test_an_older_roster_is_restored(long):
    long.roster.write_bytes(b"".join(long.roster.read_bytes().splitlines(keepends=True)[:-1]))
    assert holders(long)["x"] == f"s{CLEARS - 1}"


def test_a_name_that_is_used_again_after_the_dotnet_tool_pruned_it(long):
    before = read(long).identity
    long.roster.write_bytes(event("new", "n") * 1000)
    assert (holders(long), read(long).owner) == ({"new": "n"}, "new")
    assert read(long).identity not in ("", before)


def test_a_prune_takes_the_saved_holders_along(long):
    long.send("Bye.")
    assert long.do(pruning.prune, days=0)
    assert not long.cache.exists()


def test_what_the_dotnet_tool_appends(long):
    append(long, event("x", "next", previousSid=LAST, claudePid=7) + b"torn\r\n")
    append(long, event("b", "b", kind="remove"))
    roster = read(long)
    assert (list(roster.members), roster.damaged_lines) == (["a", "x"], [3, CLEARS + 8])
    claim = roster.members["x"]
    assert (claim.since, len(claim.sids), claim.pid) == ("at s0", CLEARS + 2, 7)


def test_a_claim_that_follows_an_id_from_long_ago(long):
    append(long, event("x", "other") + event("x", "back", previousSid="s2"))
    for _ in ("replayed", "saved"):
        claim = read(long).members["x"]
        assert (claim.sids, claim.since) == ({"back", "s2", "s1", "s0"}, "at s0")


def test_a_half_written_line_is_not_saved_as_damage(long):
    long.cache.unlink()
    append(long, event("late", "l")[:20])
    assert len(read(long).damaged_lines) == 2
    append(long, event("late", "l")[20:])
    assert (holders(long)["late"], read(long).damaged_lines) == ("l", [3])


def test_claims_that_no_longer_stand_are_still_known(long):
    assert read(long).latest("x", "s1").sids == {"s0", "s1"}
    with pytest.raises(ParleyError, match="gone was removed by a"):
        long.recv("gone")
    with pytest.raises(ParleyError, match="has wake type never"):
        long.do(membership.join, role="gone", sid="g", wake="codex")


def test_a_message_under_each_id_is_ones_own(long, world):
    long.append(b"".join(line("Mine.", "x", "x", sid=f"s{n}") for n in range(CLEARS)))
    long.append(line("A rival's.", "x", "x", sid="rival"))
    long.do(sending.send, role="x", sid=LAST, id="1", text="Mine too.", broadcast=True)
    fresh = Local(world)
    page = fresh.do(receiving.recv, role="x", sid=LAST, last_seen=0)
    assert [message["text"] for message in page["messages"]] == ["A rival's."]
    assert fresh.members()["x"]["messageCount"] == CLEARS + 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b'"b"', b'"z"')],
    ids=["empty", "cut", "changed"],
)
def test_damaged_holders_are_made_anew(long, damage):
    long.cache.write_bytes(damaged := damage(long.cache.read_bytes()))
    check_whole(long)
    assert long.cache.read_bytes() != damaged


@pytest.mark.parametrize(
    "forged",
    [
        {"members": [["x", "../../outside", "never", "", "", "", None]]},
        {"members": [["x; rm", "s", "never", "", "", "", None]]},
        {"members": [["x", "s", "never", "", [[]], "", None]]},
        {"members": [7]},
        {"owner": "\x1b[2J"},
        {"damaged": ["\x1b[2J"]},
        {"lines": None},
        {"end": 10**30},
    ],
    ids=str,
)
def test_forged_holders_with_a_right_checksum(long, forged):
    body = json.dumps(json.loads(long.cache.read_bytes()[9:]) | forged).encode()
    long.cache.write_bytes(b"%08x %b" % (crc32(long.roster.read_bytes() + body), body))
    check_whole(long)


def test_holders_that_cannot_be_saved(long):
    long.cache.unlink()
    long.cache.mkdir()
    check_whole(long)


@posix_only("symlinks for every user")
def test_a_symlink_is_not_written_through(long, tmp_path):
    long.cache.unlink()
    long.cache.symlink_to(tmp_path / "outside")
    check_whole(long)
    assert not (tmp_path / "outside").exists()


def test_the_first_claim_gives_the_roster_its_identity(world):
    roster = read(c := Local(world))
    assert roster.identity == ""
    roster.claim("a", "a", "never")
    assert roster.identity == read(c).identity != ""


SIDS = st.sampled_from("pqr")
EVENTS = st.tuples(st.sampled_from("ab"), SIDS, st.sampled_from([None, "remove"]) | SIDS)


@pytest.mark.slow
def test_any_events_mean_the_same_wherever_the_holders_were_saved(world, monkeypatch):
    monkeypatch.setattr("parley_client.store.roster._MAX_LAG", 100)
    c = Local(world, "a")

    @settings(max_examples=40, deadline=None, database=None)
    @given(st.lists(EVENTS, min_size=6, max_size=14))
    def check(events):
        c.roster.write_bytes(b"")
        held, past = {}, {}
        for role, sid, what in events:
            if what == "remove":
                append(c, event(role, sid, kind="remove"))
                if role in held and held[role][0] == sid:
                    del held[role]
            else:
                append(c, event(role, sid, previousSid=what))
                past[role, sid] = {sid} | past.get((role, what), {what} - {None})
                held[role] = sid, past[role, sid]
            roster = read(c)
            assert {role: (x.sid, x.sids) for role, x in roster.members.items()} == held
        assert {key: roster.latest(*key).sids for key in past} == past

    check()
    assert (c.state / f"c{roster_cache.SUFFIX}").exists()
