"""A wrong argument is the same error on every route, and a loose one works on every route."""

import inspect
import pickle
import pydoc
import re
from datetime import datetime
from http import HTTPStatus

import pytest

import parley_client
from parley_client import Channel, ParleyError, TrioChannel
from tests.daemon.wire import start_altered_daemon


@pytest.fixture(params=["never", "require", "socket"])
def a(request, world, monkeypatch):
    monkeypatch.setenv("PARLEY_HOME", str(world.store))
    if request.param != "never":
        world.start_daemon()
    if request.param == "socket":
        monkeypatch.setenv("PARLEY_SOCKET", world.socket)
    else:
        monkeypatch.setenv("PARLEY_DAEMON", request.param)
    with Channel("c", "a") as a, Channel("c", "b") as b:
        a.join()
        b.join()
        b.send("one", to="a")
        yield a


WRONG = """\
ack: a.send("x", ack=True)
ack: a.send("x", ack="1")
reply_to: a.send("x", reply_to=1.5)
text: a.send(b"x", to="b")
text: a.send(None, to="b")
to: a.send("x", to=7)
to: a.send("x", to=["b", None])
id: a.send("x", to="b", id=7)
last_seen: a.send("x", to="b", last_seen=2**70)
last_seen: a.receive("0")
last_seen: a.receive(None)
limit: a.receive(0, limit=None)
max_chars: a.receive(0, max_chars="9")
last_seen: a.wait([0])
timeout: a.wait(1, timeout="1")
timeout: a.wait(1, timeout=float("nan"))
sender: a.wait(0, sender=["b"])
after: a.log(after="0")
before: a.log(before=True)
since: a.log(since="2h")
since: a.log(since=datetime.min)
since: a.log(since=datetime)
home: Channel("c", "a", home="a" + chr(0))
to: a.log(to=("a",))
after: next(a.follow(None))
roles: a.wait_for_members(None)
wake: a.join(wake=None)
name: Channel(None, "a")
sid: Channel("c", "a", sid=7)
home: Channel("c", "a", home=7)
text: search(7)
limit: search("x", limit="5")
channel: export(None)
sid: inbox(sid=7)"""


def test_a_wrong_argument_is_named(a):
    names = {"a": a, "datetime": datetime} | {
        name: getattr(parley_client, name) for name in parley_client.__all__
    }
    for line in WRONG.splitlines():
        argument, call = line.split(": ", 1)
        with pytest.raises(ParleyError) as raised:
            eval(call, names)
        assert raised.value.code == "usage", line
        assert f"`{argument}`" in raised.value.message, line
    assert [message.text for message in a.log()] == ["one"]


def test_a_loose_argument_with_one_meaning_is_taken(a):
    assert a.join(force=None) == 0
    assert a.send("x", to={"b"}, close=None, broadcast=0, expect_new=None) == 2
    assert a.send("y", to=None, broadcast=1, close="yes") == 3
    assert [(each.closed, each.to) for each in a.log(after=1.0)] == [(False, ("b",)), (True, ())]
    assert len(a.wait(0, timeout=1e300, limit=HTTPStatus.OK)) == 1


def test_a_fix_is_in_the_librarys_terms(a):
    with Channel("c", "a", sid="other") as rival, pytest.raises(ParleyError) as raised:
        rival.join()
    assert raised.value.message.endswith(" join(wake='never', force=True)")
    assert str(pickle.loads(pickle.dumps(raised.value))) == raised.value.message


@pytest.mark.parametrize("route", ["PARLEY_SOCKET", "PARLEY_DAEMON"])
def test_the_daemons_own_reason_for_a_refusal_is_shown(world, route):
    prelude = """
import parleyd.methods as methods
def refuse(params):
    raise methods.Mismatch("no such colour")
methods._checker = lambda operation: refuse
"""
    start_altered_daemon(world, prelude)
    env = {route: world.socket if route == "PARLEY_SOCKET" else "require"}
    refusal = world.refusal("members", "list", "c", env=env)
    assert (refusal["code"], "no such colour" in refusal["error"]) == ("usage", True)


def test_help_shows_every_public_name_and_describes_every_argument():
    assert set(parley_client.__all__) <= set(dir(parley_client))
    manual = pydoc.render_doc(parley_client, renderer=pydoc.plaintext)
    public = [getattr(parley_client, name) for name in parley_client.__all__]
    callables = [each for each in public if callable(each)]
    assert all(f"{each.__name__}(" in manual for each in callables)
    for owner in (Channel, TrioChannel):
        callables += [method for name, method in vars(owner).items() if not name.startswith("_")]
    for each in callables:
        assert each.__doc__, each
        parameters = inspect.signature(each.__init__ if inspect.isclass(each) else each).parameters
        for name in parameters.keys() - {"self"}:
            assert re.search(rf"^ +{name}: \w", each.__doc__, re.M), (each, name)
