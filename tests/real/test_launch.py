"""What runs in a role's window, with each real harness."""

import json
import sys
import venv

import psutil
import pytest

from parley_client.store.home import Store
from parley_client.team import record
from parley_client.team.record import Member, Team
from tests.real import claude, codex, opencode, pi
from tests.real.terminal import Terminal
from tests.support import until

# Its first prompt is the bare brief, so that a test can choose how that begins.
_WINDOW = """
import sys
from parley_client.store.home import Store
from parley_client.team import running
running.briefing.first_prompt = lambda store, team, member: member.brief
running.OPENING_TIMEOUT = float(sys.argv[1])
sys.exit(running.run(Store(), "shop", "api"))
"""
_ARGS = {
    "claude": ["--permission-mode", "manual", "--allowedTools", "Bash"],
    "codex": ["-s", "workspace-write", "--add-dir", "../shared"],
}
_MODELS = {"claude": "chosen", "codex": "chosen", "pi": "test/priced", "opencode": "test/priced"}


class Role:
    """`api` on `shop`, in a worktree of the project."""

    def __init__(self, world, model, agent, monkeypatch):
        self.world, self.model = world, model
        monkeypatch.setenv("HOME", str(world.home))
        monkeypatch.setenv("XDG_STATE_HOME", str(world.home / ".local/state"))
        world.env["XDG_STATE_HOME"] = str(world.home / ".local/state")
        self.store, self.tree = Store(str(world.store)), world.home / "api's tree"
        (world.project / "src/shop").mkdir(parents=True)
        (world.project / "src/shop/__init__.py").touch()
        (world.home / "shared").mkdir()
        git = "git -c user.name=A -c user.email=a@example.com"
        script = (
            f'git init -q && git add . && {git} commit -qm A && git worktree add -q -b api "$0"'
        )
        world.spawn("sh", "-c", script, self.tree, cwd=world.project).finish()
        # An editable install, which names the main checkout.
        venv.create(world.home / "venv", symlinks=True)
        [packages] = world.home.glob("venv/lib/*/site-packages")
        (packages / "shop.pth").write_text(str(world.project / "src"))
        world.prefer(world.home / "venv/bin")
        if agent == "claude":
            claude.configure(world)
            world.env |= claude.environment(model)
        elif agent == "codex":
            codex.configure(world, model, stream_max_retries=0)
        else:
            {"pi": pi, "opencode": opencode}[agent].make_default(world, model)
        world.run("setup", agent, "--yes")
        world.start_daemon()
        member = Member(
            "api", agent, "", _MODELS[agent], _ARGS.get(agent, []), True, str(self.tree)
        )
        record.save(self.store, Team("shop", str(world.project), [member], lane_channel="lane"))
        world.join("lead", channel="shop")

    def start(self, brief, timeout=600, **changes):
        with record.editing(self.store, "shop") as team:
            for key, value in {"brief": brief, **changes}.items():
                setattr(team.members[0], key, value)
        self.window = Terminal(self.world, sys.executable, "-c", _WINDOW, timeout)

    @property
    def sid(self):
        return record.read(self.store, "shop").members[0].sid

    def listed(self, channel="shop"):
        found = self.world.call("members", "list", channel, "--json").json
        return next((each for each in found if each["role"] == "api"), {})

    def wait_for(self, state, detail=""):
        def is_so():
            now = self.listed()
            return now.get("state") == state and detail in (now["detail"] or "")

        until(is_so, f"api to be {state} {detail}")

    def tell(self, text):
        self.world.send("lead", "api", text, channel="shop")

    def is_told_of(self, seq):
        """OpenCode may file a notice before the answer to a prompt that came at the same time."""
        notice, requests = f"[Parley #{seq} pending", self.model.requests
        until(lambda: any(notice in each.text for each in requests[-1].entries), notice)

    def loses_its_login(self):
        self.model.failure_body = {"error": {"type": "authentication_error", "message": "Expired"}}
        self.model.failure = 401
        self.tell("Late.")
        self.wait_for("blocked", "log in")

    def close_window(self):
        runner = psutil.Process(self.window.pid)
        processes = [runner, *runner.children(recursive=True)]
        self.window.close()
        until(lambda: not any(map(_runs, processes)), "the window's processes to end")
        self.wait_for("gone")


def _runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("agent", list(_MODELS))
def test_a_role_starts_joined_and_is_resumed_or_replaced(world, model, agent, monkeypatch):
    role = Role(world, model, agent, monkeypatch)
    model.follow_notices()
    first = model.script(
        "parley whoami --json",
        "python3 -c 'import shop; print(shop.__file__)'",
        "touch mine ../shared/ours ../other" if agent == "codex" else "touch mine",
    )
    role.start(f"/exit {first.cue}")
    seats, imported, _ = first.wait()
    sid = role.sid
    assert seats.count(sid) == 2 and '"shop"' in seats and '"lane"' in seats
    assert f"{role.tree}/src/shop" in imported
    assert (role.tree / "mine").exists() and not (world.home / "other").exists()
    assert (world.home / "shared/ours").exists() == (agent == "codex")
    assert f"/exit {first.cue}" in model.requests[0].text
    assert model.requests[0].body["model"] == _MODELS[agent].removeprefix("test/")
    role.wait_for("idle")
    role.tell("One.")
    model.wait_to_read("One.")
    role.wait_for("idle")
    role.close_window()

    role.tell("Two.")
    role.start("--help is text")
    request = model.wait_for("--help is text")
    assert first.cue in json.dumps(request.body)
    role.is_told_of(2)
    assert role.sid == role.listed()["sid"] == sid
    role.wait_for("idle")
    role.close_window()

    role.tell("Three.")
    lost, earlier = sid[:-4] + "0000", len(model.requests)
    role.start("@nothing is attached", sid=lost)
    request = model.wait_for("@nothing is attached")
    assert request is model.requests[earlier]  # The notice has not overtaken it.
    assert first.cue not in json.dumps(request.body)
    role.is_told_of(3)
    assert sid != role.sid == role.listed()["sid"] == role.listed("lane")["sid"]


def test_claude_code_at_a_dialog_needs_the_person(world, model, monkeypatch):
    role = Role(world, model, "claude", monkeypatch)
    state = world.home / ".claude.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"projects": {}}))
    model.follow_notices()
    role.start("The brief")
    role.window.wait_for("No, exit")
    role.wait_for("blocked", "trust this folder")
    role.tell("Early.")

    def has_answered():  # It ignores keys for a moment.
        role.window.press("Enter" if "❯ Yes" in role.window.screen() else "Down")
        return "No, exit" not in role.window.screen()

    until(has_answered)
    model.wait_for("The brief")
    model.wait_to_read("Early.")
    role.wait_for("idle")
    before = role.sid
    role.window.enter("/clear")
    until(lambda: role.sid != before, "the new id to be remembered")
    role.loses_its_login()


def test_codex_at_a_dialog_needs_the_person(world, model, monkeypatch):
    role = Role(world, model, "codex", monkeypatch)
    config = world.home / ".codex/config.toml"
    usual = config.read_text()
    config.write_text("")
    role.start("The brief", args=[])
    role.window.wait_for("Sign in with ChatGPT")
    role.wait_for("blocked", "log in")
    role.close_window()

    config.write_text(usual)
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}
    (world.home / ".codex/hooks.json").write_text(json.dumps({"hooks": hooks}))
    role.start("The brief", timeout=0)
    role.window.wait_for("Hooks need review")
    role.wait_for("blocked", "has opened no session")
    role.tell("Early.")
    role.close_window()

    (world.home / ".codex/hooks.json").unlink()
    config.write_text(usual.replace(str(world.project), "/elsewhere"))
    model.follow_notices()
    script = model.script("touch mine")
    role.start(script.cue)
    role.window.wait_for("Trust this folder?")
    role.wait_for("blocked", "trust this folder")
    until(lambda: role.window.press("Enter") or str(role.tree) in config.read_text())
    script.wait()
    assert (role.tree / "mine").exists()
    model.wait_to_read("Early.")
    role.wait_for("idle")
    role.loses_its_login()
