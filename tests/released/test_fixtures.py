"""What a release left on a user's disk opens whole, and can be used further. See write.py."""

import json
import os
import re
import shlex

import pytest

from parley_client import Channel
from tests.board.fakes import edit
from tests.released import archive, scenes
from tests.released.scenes import git
from tests.support import until
from tests.wake.agents import Listener

# Sentences that are put together anew on each call, and whose words are not promised.
WORDING = ("wakeProblem", "waits_for", "recv", "changes")
# Of a member. They are asked of its session, which is not part of what was stored.
LIVE = ("state", "since", "detail", "directory", "branch")


@pytest.fixture(params=sorted(path.name for path in archive.HERE.glob("v*")))
def upgrade(request, world):
    """Unpacks one part, and checks that we report of it all that its release did."""

    def upgrade(part):
        reports = archive.unpack(world, request.param, part)
        for report in reports:
            now = world.run(*report["arguments"], "--json", cwd=world.home / report["cwd"])
            assert_kept(report["printed"], now.json, " ".join(report["arguments"]))
        return [report["printed"] for report in reports]

    return upgrade


def assert_kept(then, now, where):
    """Objects may have gained keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            assert key in now, f"{where} has lost {key}"
            if key in WORDING:
                assert bool(now[key]) == bool(value), f"{where}.{key}"
            elif not (key in LIVE and "wakeable" in then):
                assert_kept(value, now[key], f"{where}.{key}")
    elif isinstance(then, list) and isinstance(now, list):
        assert len(now) == len(then), where
        for place, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{where}[{place}]")
    else:
        assert now == then, where


def test_a_store_goes_on(world, upgrade):
    upgrade("store")

    def seat(role, sid, channel="plan"):
        return Channel(channel, role, sid=sid, home=world.store)

    with seat("lead", "lead-1", "long") as lead:
        last = lead.log(limit=1)[0].seq
        assert lead.send("7", to="dev", id="n7") == 7
        assert lead.send("New.", to="dev") == last + 1

    # The session lives on, with an inbox of the same name and age.
    path = world.store / "sessions/claude-1.json"
    session = json.loads(path.read_text())
    inbox = Listener(world.runtime / f"cc-socks/{session['pid']}.sock", print)
    os.utime(inbox.path, ns=(0, int(session["key"].partition("-")[2], 16)))
    path.write_text(json.dumps(session | {"address": str(inbox.path)}))

    # The notice is outstanding only by its record, the session's record and the settings together.
    sent = world.run(
        *("send", "plan", "--as", "lead", "--sid", "lead-1"),
        *("--to", "reviewer,qa", "-m", "Again.", "--json"),
    )
    assert (sent.json[0]["seq"], sent.notes["wake"]["status"]) == (7, "already_notified")
    inbox.close()

    with seat("lead", "lead-1") as lead, seat("qa", "qa-2") as qa:
        assert lead.send("A mistake.", to="dev", id="mistake") == 3
        assert [message.seq for message in qa.receive(0)] == [1, 7]
    ousted = world.refusal("recv", "plan", "--as", "qa", "--sid", "qa-1", "--last-seen", 0)
    assert ousted["code"] == "role_taken"


def test_a_lane_goes_on(world, upgrade):
    [status], _, _ = upgrade("lane")
    shop = world.home / "shop"

    def lane(*arguments, **options):
        return world.run("lane", *arguments, "--json", cwd=shop, **options)

    [landed] = lane("land").json
    assert (landed["branch"], landed["landing"]["gate_verified"]) == ("ready", True)
    assert (shop / "ready.txt").exists()
    assert git(world, world.home / "remote.git", "rev-parse", "main") == landed["landing"]["main"]
    with Channel(status["channel"], "anyone", home=world.store) as channel:
        assert any("untold" in message.text for message in channel.log())

    scenes.branch(world, shop, "new", {"schema.sql": ""})
    assert lane("submit", "new", "--as", "worker", code=1).notes.keys() == {"reserved"}
    [submitted] = lane("submit", "new", "--as", "keeper").json
    assert submitted["id"] == len(status["deliveries"]) + 1

    lane("guard", "remove")
    assert not (shop / ".git/hooks/reference-transaction").exists()


def test_board_runs_go_on(world, upgrade):
    [good], [interrupted], _ = upgrade("board")
    assert (good["state"], interrupted["state"]) == ("GOOD", "interrupted")

    def board(*arguments):
        return world.run("board", *arguments, "--json").json[-1]

    assert board("deliver", "good", "--branch", "parts")["review"]["verdict"] == "approve"
    assert git(world, world.home / "good", "rev-parse", "parts^{tree}") == good["tree"]

    with scenes.fake_agents(world) as agents:
        agents.script("worker:b", edit({"b.txt": "done\n"}))
        assert board("resume", "interrupted")["result"] == "GOOD"
        assert [call.role for call in agents.calls()] == ["worker:b", "reviewer"]
    assert [(world.home / f"interrupted/{n}.txt").read_text() for n in "ab"] == ["done\n"] * 2
    assert board("verify", "interrupted")["changedSince"] == []
    with Channel(interrupted["channel"], "anyone", home=world.store) as channel:
        told = [message.text for message in channel.log(limit=0)]
    assert len(told) == len(set(told)), "the resumed run repeats itself on its channel"


@pytest.mark.parametrize("again", [False, True], ids=["as it is", "set up again"])
def test_removing_a_set_up_restores_the_users_files(world, upgrade, again):
    def files(home):
        names = [path.name for path in home.glob(".*")]
        return {name: file for name, file in archive.read(home, *names).items() if file[1]}

    scenes.only_own_programs(world)
    upgrade("setup")
    if again:  # For another store, so that the release's entries have to be replaced.
        world.env["PARLEY_HOME"] = str(world.home / "moved")
        world.run("setup", "--yes")
        assert not any(bytes(world.store) in data for _, data in files(world.home).values())
    world.run("setup", "--remove", "--yes")
    assert files(world.home) == files(world.home / "before")


def test_a_service_starts_restarts_and_is_removed(world, upgrade):
    systemctl_log = scenes.only_own_programs(world)
    [status], _ = upgrade("service")
    assert status["service"] == "systemd"
    [unit] = world.home.glob(".config/systemd/user/*.service")
    settings = dict(re.findall(r"^(\w+)=:?(.*)", unit.read_text(), re.MULTILINE))

    variables = dict(each.split("=", 1) for each in shlex.split(settings["Environment"]))
    command = shlex.split(settings["ExecStart"])
    daemon = world.spawn(*command, env=variables | {"PARLEY_HOME": None})
    record = world.store / "daemon.json"
    until(lambda: record.exists() or daemon.process.poll() is not None, "the daemon")
    assert record.exists(), daemon.finish(None)
    assert json.loads(record.read_text())["pid"] == daemon.process.pid
    world.spawn(*command).finish(int(settings["RestartPreventExitStatus"]))
    record.unlink()
    daemon.finish(int(settings["RestartForceExitStatus"]))

    world.run("daemon", "uninstall")
    assert f"--user disable {unit.name}" in systemctl_log.read_text()
    assert not unit.exists()
