"""What `doctor` says of the team, and of reaching the person."""

import pytest

from parley_client.admin import notifying
from tests.person.phone import Worker, configure
from tests.support import BIN, MAC, NO_DESKTOP

pytestmark = pytest.mark.in_process


@pytest.fixture
def doctor(world):
    def doctor(check, code=0, **env):
        env = {"PATH": f"{BIN}:{NO_DESKTOP}"} | env  # None of this machine's harnesses.
        findings = world.run("doctor", "--json", code=code, env=env).json
        return [each for each in findings if each["check"] == check]

    return doctor


@pytest.mark.slow
def test_a_role_that_cannot_go_on(world, doctor):
    worker = Worker(world)
    world.join("lead")
    world.send("lead", "w", "Build it.", "--task")
    assert [each["status"] for each in doctor("team")] == ["ok"]
    for state, detail, fix in (
        ("blocked", "w on c is blocked (permission prompt).", "terminal"),
        ("limited", "usage limit", "resets"),
        ("billing", "Credit balance", "billing"),
        ("killed", "w on c is gone. Its unfinished tasks: #1.", "parley handoff c --as w"),
    ):
        worker.set_state(state)
        [found] = doctor("team")
        assert found["status"] == "warning" and detail in found["detail"] and fix in found["fix"]
    for advice in ("parley handoff", "parley tasks release"):
        [found] = doctor("team")
        assert advice in found["fix"]
        world.call(*found["fix"].rpartition(": parley ")[2].split())
    assert [each["status"] for each in doctor("team")] == ["ok"]


def test_whether_the_person_can_be_notified(world, doctor):
    def said(code=0, **env):
        [found] = doctor("notify", code, **env)
        return f"{found['status']}: {found['detail']}"

    assert f"warning: You cannot be notified: there is no {notifying.DESKTOP_PROGRAM}" in said(
        PATH=BIN
    )
    assert MAC or "no desktop session" in said()
    assert "warning: You are not notified while the daemon" in said(DISPLAY=":0")
    world.start_daemon()
    assert f"ok: The daemon notifies you through {NO_DESKTOP}" in said(DISPLAY=":0")
    configure(world, command=["no-such-pager"])
    assert said(code=1) == "broken: You cannot be notified: there is no program no-such-pager."
    configure(world, command=["no-such-pager"], enabled=False)
    assert "ok: Notifications are turned off" in said()


@pytest.mark.parametrize(
    "notify",
    [
        {"command": "curl -d @-"},
        {"command": []},
        {"command": ["page", 1]},
        {"command": ["./page"]},
        {"comand": ["page"]},
        {"enabled": "no"},
    ],
)
def test_a_bad_setting_is_named(world, doctor, notify):
    configure(world, **notify)
    [found] = doctor("config", code=1)
    assert found["status"] == "broken" and '"notify"' in found["detail"]
    assert next(iter(notify)) in found["detail"]
