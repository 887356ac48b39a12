"""One command takes a goal to main, with four real harnesses and an installed wheel."""

import json
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import suppress
from pathlib import Path

import psutil

from parley_client.harnesses.codex import app_server
from parley_client.harnesses.codex.home import connect
from tests.lane.sample import Repository
from tests.real import claude, codex, pi, qwen
from tests.real.teammates import Copier, Lead, Staller, Worker
from tests.support import BIN, TIMEOUT, until

_SOURCE = Path(__file__).parents[2]
_TEAM = """\
[team]
channel = "shop"

[team.roles.lead]
agent = "claude"
brief = "Split the goal into tasks, and review what is submitted."
args = ["--permission-mode", "manual"]

[team.roles.api]
agent = "codex"
worktree = true

[team.roles.ui]
agent = "pi"
worktree = true

[team.roles.docs]
agent = "qwen"
worktree = true
args = ["--approval-mode", "auto-edit"]
"""


def install_wheel(world):
    """There is no network here, so it borrows its dependencies from our environment."""
    place = world.home / "installed"
    venv.create(place, symlinks=True)
    # A directory named here has its own .pth files ignored, and with them the checkout.
    packages = sysconfig.get_path("purelib", vars={"base": place})
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    build = (sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", place)
    world.spawn(*build, cwd=_SOURCE).finish()
    [wheel] = place.glob("*.whl")
    install = ("pip", "install", "--offline", "--no-deps", "--python", place / "bin/python", wheel)
    world.spawn(BIN / "uv", *install).finish()
    world.programs = place / "bin"
    world.env["PATH"] = world.env["PATH"].replace(f"{BIN}:", "")
    world.prefer(world.programs)


def processes_of(world):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(world.home) or (
                process.environ().get("HOME") == str(world.home)
            ):
                found.append(process)
    return found


def compact(world, thread):
    connection = connect(str(world.home / ".codex"), TIMEOUT, thread)
    with app_server.initialized(connection, TIMEOUT) as server:
        server.call("thread/compact/start", threadId=thread)

    def is_saved():
        [rollout] = world.home.glob(f".codex/sessions/*/*/*/*{thread}.jsonl")
        return b'"type":"compacted"' in rollout.read_bytes()

    until(is_saved, "the compaction")


def show_windows(world):
    def tmux(*arguments):
        return subprocess.run(["tmux", *arguments], env=world.env, capture_output=True, text=True)

    for pane in tmux("list-panes", "-a", "-F", "#{pane_id}").stdout.split():
        print(tmux("capture-pane", "-p", "-t", pane).stdout.rstrip())


def test_a_goal_ends_on_main(world, new_model, request):
    install_wheel(world)
    world.env["TMUX_TMPDIR"] = str(world.runtime)
    request.addfinalizer(lambda: show_windows(world))  # Shown if the test failed.
    world.project.rmdir()
    repo = Repository(world)
    repo.commit({"parley.toml": _TEAM})
    repo.git("push", "-q", "origin", "main")
    lead = Lead("lead", new_model(), ["api", "ui", "docs"])
    api, ui = Worker("api", new_model()), Staller("ui", new_model())
    docs = Copier("docs", new_model())
    claude.configure(world)
    codex.configure(world, api.model)
    pi.make_default(world, ui.model)
    qwen.configure(world)
    world.env |= claude.environment(lead.model) | qwen.environment(docs.model)

    def parley(*arguments):
        return world.run(*arguments, cwd=repo.root)

    def member(role):
        time.sleep(0.2)  # Each look is a process, which the agents must share the machine with.
        return next(
            e for e in parley("members", "list", "shop", "--json").json if e["role"] == role
        )

    def tasks():
        time.sleep(0.2)
        return parley("tasks", "shop", "--all", "--json").json

    parley("team", "up", "--yes", "Write three files.")

    until(lambda: all(each.sessions for each in (lead, api, ui, docs)), "all to be briefed")
    assert "You are lead" in lead.model.requests[0].text  # Before the notice of the goal.
    until(lambda: ui.has_stalled, "Pi to write its file")
    killed = member("ui")
    [process] = [each for each in processes_of(world) if each.name() == "pi"]
    process.kill()
    until(lambda: member("ui")["state"] == "gone", "Pi to be gone")
    parley("team", "restart", "ui", "--yes")

    until(lambda: api.has_submitted and member("api")["state"] == "idle", "Codex to submit")
    compact(world, member("api")["sid"])
    before = len(api.model.requests)
    lead.may_review.set()

    until(lambda: tasks()[1]["state"] == "done", "Codex's work to land")
    until(lambda: docs.has_submitted, "Qwen Code to submit")
    until(lambda: {each["state"] for each in tasks()} == {"done"}, "every task to be done")
    assert [each["holder"] for each in tasks()] == ["lead", "api", "ui", "docs"]
    assert (repo.git("show", "main:api.txt"), repo.git("show", "main:ui.txt")) == ("api", "ui")
    assert "api.txt" in repo.git("show", "main:docs.txt")
    assert repo.remote_tip() == repo.tip() and len(lead.diffs) == 3
    assert member("ui")["sid"] != killed["sid"]
    assert any("This is a reminder" in json.dumps(r.body) for r in api.model.requests[before:])
    assert "workspace-write" in json.dumps(api.model.requests[-1].body)

    parley("team", "down")
    assert [(each.pid, each.cmdline()) for each in processes_of(world)] == []
