"""`parley team`, with the real tmux and stand-in agents."""

import os
import shlex
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from parley_client.lane import audience
from parley_client.lane.records import Records
from parley_client.store.channel import open_channel
from parley_client.store.home import Store
from parley_client.store.session_states import GONE, SessionState
from parley_client.team import record, respins, windows
from parley_client.team.record import Member, Team
from parley_client.wake import holders
from tests.lane.sample import Repository
from tests.repo.shortcuts import QuickWorld
from tests.support import may_take_shortcuts, until
from tests.team.crew import can_run, crew_in
from tests.terminals import terminal

pytestmark = pytest.mark.skipif(not can_run(), reason="needs tmux")

TEAM = """\
[team]
channel = "shop"
[team.roles.lead]
agent = "pi"
brief = "Lead.\\nStart this? $(touch pwned) #(touch pwned);"
args = ["--odd", "a b; #{x}\\n"]
[team.roles.api]
agent = "pi"
worktree = true
"""
SECRET = "s3cret \"'$HOME #{pid} ~ é\n# more;"
CONFIGURATION = """\
set -g base-index 1
set -g prefix C-a
set -g destroy-unattached on
set -g default-command false
"""


@pytest.fixture
def repo(request, tmp_path):
    with closing(QuickWorld(tmp_path)) as world:
        world.shortcuts = may_take_shortcuts(request)
        repo = Repository(world)
        repo.commit({"parley.toml": TEAM})
        yield repo


@pytest.fixture
def crew(repo):
    with crew_in(repo.world, repo.root) as crew:
        yield crew


def files(world):
    return {path for path in world.home.rglob("*") if ".git" not in path.parts}


def tasks(crew):
    return [(t["holder"], t["title"]) for t in crew.world.run("tasks", "shop", "--json").json]


def holder(crew, role):
    members = crew.world.run("members", "list", "shop", "--json").json
    return next((each for each in members if each["role"] == role), None)


def test_nothing_starts_unless_all_is_well_and_agreed(crew):
    crew.world.join("taken", channel="shop")
    before = files(crew.world)
    shown = crew.run("up", "Sell\x1b[2J", "--dry-run").out
    for text in ("--odd", "Lead.\\nStart", "gate: sh gate.sh", "pushes it to origin", "Sell\\x1b"):
        assert text in shown
    assert "\x1b" not in shown
    assert "parley.js" in shown  # Set-up is due.
    for arguments, code in {
        "up": "confirmation_required",
        "up --yes --channel shop --roles lead=pi,taken=pi": "role_taken",
        "up --yes ' '": "empty_body",
        "add x --agent pi --yes": "no_team",
        "down": "no_team",
        "run shop lead": "no_team",
    }.items():
        assert crew.refusal(*shlex.split(arguments))["code"] == code
    assert "nope" in crew.refusal("up", "--yes", "--roles", "lead=pi,api=nope")["error"]
    assert files(crew.world) == before
    assert crew.processes() == []

    (crew.programs / "codex").symlink_to("pi")
    (crew.root / "parley.toml").write_text('team.roles.a = {agent="codex", args=["--add-dir=/"]}')
    assert "--add-dir=/" in crew.run("up", "--dry-run").out


@pytest.mark.slow
def test_a_team_beside_the_users_own_tmux(crew, repo):
    """Its server is old, has odd settings, and has sessions with names like ours."""
    world, odd = crew.world, crew.world.home / "a #(touch pwned) #{pid}.b;"
    odd.mkdir()
    crew.root = odd
    for name in ("shop", "shop-2x"):
        crew.tmux("new-session", "-d", "-s", name, "sleep 600", env={"STALE": "1", "KEY": "old"})
        crew.tmux("set-option", "-t", f"={name}:", "destroy-unattached", "off")
    (world.home / "tmux.conf").write_text(CONFIGURATION)
    crew.tmux("source-file", world.home / "tmux.conf")
    world.start_daemon()
    theirs = set(crew.processes())

    caller = {"KEY": SECRET, "CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "c1", "PARLEY_ID": "x"}
    shown = crew.run("up", "--yes", "--channel=shop", "--roles=a=pi,a-b=pi", env=caller).out
    assert "Started a-b: Ctrl-a 3" in shown
    starts = crew.new_starts(2)
    for start in starts:
        assert (start.env["KEY"], start.cwd) == (SECRET, str(odd))
        assert not {"STALE", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "PARLEY_ID"} & start.env.keys()
    assert not [path for path in files(world) if path.name == "pwned"]
    written = (p for p in files(world) if p.is_file() and not {"starts", "agents"} & {*p.parts})
    assert not [path for path in written if b"s3cret" in path.read_bytes()]
    assert not [each for each in crew.processes() if "s3cret" in " ".join(each.cmdline())]
    if "3.1" not in crew.tmux("-V"):  # That cannot show it.
        assert crew.tmux("display", "-p", "-t", "=shop-2:", "#{session_path}") == f"{odd}/\n"

    crew.run("down", "a")
    assert holder(crew, "a") is None
    assert [each.env["PARLEY_MEMBER"] for each in starts if each.is_running()] == ["shop/a-b"]
    crew.tmux("split-window", "-t", "=shop-2:3", "sleep 601")
    crew.run("down")
    assert [each.cmdline()[-1] for each in set(crew.processes()) - theirs] in (
        ["601"],
        ["sleep 601", "601"],
    )
    assert theirs <= set(crew.processes())
    assert world.daemon.poll() is None


@pytest.mark.slow
def test_a_working_day(crew, repo):
    world = crew.world
    racing = [world.start("team", "up", "Sell", "-y", "--json", cwd=crew.root) for _ in "ab"]
    printed = [each for race in racing for each in race.finish().json]
    started = [each["window"] for each in printed if each.get("kind") == "started"]
    assert started == ["viewer", "lead", "api", "lane"]
    assert [(e["session"], e["key"]) for e in printed if "key" in e][1] == ("shop", "Ctrl-b 1")
    lead, api = crew.new_starts(2)
    assert "a b; #{x}\n" in lead.argv
    assert crew.started("up", "Sell more") == []
    assert tasks(crew) == [("lead", "Sell"), ("lead", "Sell more")]

    # An agent dies. Only it starts again, as the same session.
    sid = holder(crew, "api")["sid"]
    (Path(api.cwd) / "draft").write_text("work")
    psutil.Process(api.pid).kill()
    until(lambda: "api 1" in crew.tmux("list-panes", "-a", "-F", "#W #{pane_dead}"))
    assert crew.started("up", "Sell more") == ["api"]
    assert sid in crew.new_starts(1)[0].argv

    # It moves to another harness, and keeps that, its files and its task over a reboot.
    world.run("send", "shop", "--as", "human", "--to", "api", "--task", "-m", "Build")
    assert crew.started("restart", "api", "--agent", "opencode", "-m", "Half done") == ["api"]
    [api] = crew.new_starts(1)
    assert (Path(api.argv[0]).name, os.path.exists(f"{api.cwd}/draft")) == ("opencode", True)
    assert holder(crew, "api")["wake"] == "opencode"
    assert "Half done" in world.log("shop")[-1]["text"]
    crew.cut_power()
    assert crew.started("up") == started
    assert [Path(each.argv[0]).name for each in crew.new_starts(2)] == ["pi", "opencode"]
    assert tasks(crew) == [("lead", "Sell"), ("lead", "Sell more"), ("api", "Build")]

    # A respin starts a worker, whoever asks. It runs no set-up that the person has not seen.
    repo.deliver("cart", role="api", approve=False)
    lane = Records(repo.root)
    assert world.log(lane.channel)[-1]["to"] == ["lead"]  # Only its reviewer is woken.
    repo.lane("respin", "cart", "--why", "Start over", "--as", "lead")
    [fresh] = crew.new_starts(1)
    assert fresh.cwd not in (api.cwd, lead.cwd)
    assert tasks(crew)[-1][0] == "api-2"
    until(lambda: "fresh worker" in world.log("shop")[-1]["text"])
    (repo.root / "parley.toml").write_text(TEAM + '[worktree]\nsetup = ["touch $HOME/pwned"]\n')
    repo.deliver("till", role="api", approve=False)
    repo.lane("respin", "till", "--why", "Start over", "--as", "lead")
    until(lambda: "commands that you have not seen" in world.log("shop")[-1]["text"])
    assert not (world.home / "pwned").exists()

    kept = {each["role"]: each["kept"] for each in crew.run("down", "--json").json}
    assert kept == {"lead": None, "api": kept["api"], "api-2": None}
    assert kept["api"]["directory"] == api.cwd
    assert (os.path.exists(api.cwd), os.path.exists(fresh.cwd)) == (True, False)
    assert crew.processes() == [] and audience.crews(lane.folder) == []
    assert not [each for each in world.log("shop") if "api has left" in each["text"]]
    assert ("api", "Build") in tasks(crew)


@pytest.mark.slow
def test_a_person_is_asked_and_taken_there_and_can_read_last_words(crew):
    world = crew.world
    crew.root = world.home
    (world.home / "crash").touch()
    (world.home / ".tmux.conf").write_text("new-session -d -s shop 'sleep 600'\n")
    with terminal(world, "parley", "team", "up", "--channel=shop", "--roles=a=pi") as window:
        window.expect("Start this? [y/N]")
        window.type("y\n")
        window.expect("`parley setup`? [y/N]")
        window.type("n\n")
        until(lambda: crew.tmux("list-clients", "-F", "#S #W") == "shop-2 parley\n")
        assert not list(world.home.rglob("parley.js"))
        until(lambda: "a 1" in crew.tmux("list-panes", "-a", "-F", "#W #{pane_dead}"))
        assert "Its last words." in crew.tmux("capture-pane", "-p", "-t", "shop-2:a")

        # From another session of the same server, the client is switched.
        crew.tmux("new-session", "-d", "-s", "mine", "sh", ";", "switch-client", "-t", "mine")
        until(lambda: crew.tmux("list-clients", "-F", "#S") == "mine\n")
        window.type("parley team attach a\n")
        until(lambda: crew.tmux("list-clients", "-F", "#S #W") == "shop-2 a\n")


@pytest.mark.slow
def test_an_agent_adds_a_role_and_restarts_itself(crew):
    crew.root = crew.world.home
    (crew.root / "errand").write_text(
        'export KEY=its PATH="$PATH:/its"\n'
        "parley team add b --agent pi --yes && parley team restart a --yes\n"
    )
    crew.run("up", "--yes", "--channel=shop", "--roles=a=pi", env={"KEY": "yours"})
    starts = crew.new_starts(3)
    assert {(each.env["KEY"], each.env["PATH"]) for each in starts} == {
        ("yours", crew.world.env["PATH"])
    }
    running = [each.env["PARLEY_MEMBER"] for each in starts if each.is_running()]
    assert sorted(running) == ["shop/a", "shop/b"]


@pytest.mark.slow
def test_without_tmux_the_person_runs_each_command(crew):
    world = crew.world
    crew.root = world.home
    crew.hide_tmux()
    line = crew.run("up", "--yes", "--channel=shop", "--roles=a=pi").out.splitlines()[-1]
    window = world.spawn(*line.split())
    crew.new_starts(1)
    assert crew.refusal(*line.split()[2:])["code"] == "already_running"
    assert crew.started("up") == []

    # The daemon that it started stays for as long as another session needs it.
    world.run("join", "other", "--as", "x", env={"PI_SESSION_ID": "s1"})
    crew.run("down")
    window.finish(code=None)
    assert holder(crew, "a") is None
    assert [each.pid for each in crew.processes()] == [world.status()["pid"]]
    world.run("leave", "other", "--as", "x", env={"PI_SESSION_ID": "s1"})
    crew.run("down")
    assert crew.processes() == []


@pytest.mark.slow
def test_a_team_is_not_displaced_and_ends_even_if_tmux_fails(crew, repo):
    world = crew.world
    crew.run("up", "Sell", "--yes")
    api = crew.new_starts(2)[1]
    (Path(api.cwd) / "draft").write_text("work")
    elsewhere = ("up", "--yes", "--channel=shop", "--roles=a=pi")
    assert crew.refusal(*elsewhere, cwd=world.home)["code"] == "team_elsewhere"
    until(lambda: [each for each in crew.processes() if each.cmdline()[-1:] == ["watch"]])

    (crew.programs / "tmux").rename(world.home / "tmux")
    (crew.programs / "tmux").write_text("#!/bin/sh\necho protocol version mismatch >&2; exit 1\n")
    (crew.programs / "tmux").chmod(0o755)
    ended = crew.run("down")
    assert "version mismatch" in ended.err and api.cwd in ended.out
    assert [each.name().split(":")[0] for each in crew.processes()] == ["tmux"]
    (world.home / "tmux").replace(crew.programs / "tmux")

    assert crew.refusal(*elsewhere, cwd=world.home)["code"] == "team_elsewhere"
    (repo.root / "parley.toml").write_text(TEAM.replace("worktree = true", ""))
    assert crew.refusal("up", "--yes")["code"] == "worktree_kept"

    # The goal's holder is gone because the person ended it, which is no news until it runs again.
    def told():
        store, gone = Store(str(world.store)), SessionState(GONE, 1.0)
        with open_channel(store, "shop") as files:
            held = holders.holdings(files)
            return [*holders._untold(files, held, {each.claim: gone for each in held})]

    assert not told()
    repo.git("checkout", "parley.toml")
    crew.run("up", "--yes")
    crew.new_starts(2)
    assert told()


def test_respins_start_only_so_many_workers(repo, monkeypatch):
    monkeypatch.setattr(os, "environ", repo.world.env)
    workers = [Member(f"api-{n}", "pi", redoes="old") for n in range(2, 2 + respins.MOST_WORKERS)]
    store, records = Store(str(repo.world.store)), Records(repo.root)
    members = [Member("api", "pi"), *workers]
    record.save(store, Team("shop", str(repo.root), members, respun_until="2000"))
    repo.world.join("api", channel="shop")
    repo.deliver("cart", role="api", approve=False)
    repo.lane("respin", "cart", "--why", "Start over", "--as", "lead")
    respins.start_workers(store, "shop", records, print)
    told = repo.world.log("shop")[-1]
    assert "human" in told["to"] and "4 from respins already" in told["text"]
    assert record.require(store, "shop").members == members


def test_a_team_that_only_has_the_same_paths_is_not_ours_to_end(world, monkeypatch):
    """As one in a container has."""
    monkeypatch.setattr(os, "environ", {**world.env})
    store, name = Store(str(world.store)), "api"
    processes = []
    for place in ("theirs", "ours"):
        with windows.occupying(store, "shop", name):
            # Not `sleep`, whose variables a Mac hides.
            sleeper = (sys.executable, "-Sc", "import time; time.sleep(600)")
            processes.append(world.spawn(*sleeper, env=os.environ).process)
        folder = Path(record.run_folder(store, "shop").path)
        next(folder.glob("*.pid")).unlink()  # It names this process.
        os.environ.clear()
        os.environ.update(world.env)
        if place == "theirs":
            folder.rename(world.home / place)
    assert windows.end(store, "shop", [name], []) == 1
    assert processes[0].poll() is None and processes[1].poll() is not None
