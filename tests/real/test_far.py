"""Real harnesses on another machine, joined by `parley connect` and a real sshd."""

import psutil
import pytest

from tests.real.claude import Claude
from tests.real.codex import CodexTerminal, configure, shared_server
from tests.support import World, until
from tests.transport.sshd import Sshd, needs_openssh
from tests.transport.test_connect import Connect
from tests.wake.agents import await_state

pytestmark = needs_openssh


@pytest.fixture
def desk(tmp_path):
    """The daemon's machine."""
    desk = World(tmp_path / "desk")
    exports = (f"export {name}={desk.env[name]}\n" for name in ("PATH", "PARLEY_HOME"))
    (desk.home / ".profile").write_text("".join(exports))
    yield desk
    desk.close()


def test_far_sessions_are_woken_across_a_cut_and_show_their_states(world, desk, new_model):
    sshd = Sshd(desk)
    link = Connect(world, sshd)
    world.env |= link.env
    world.run("setup", "claude", "codex", "--yes")
    desk.join("lead")
    models = {"claude": new_model(), "codex": new_model()}
    configure(world, models["codex"])
    shared_server(world)
    sessions = {
        "claude": Claude(world, models["claude"]),
        "codex": CodexTerminal(world, models["codex"], "--remote", "unix://"),
    }
    for role, session in sessions.items():
        assert "a notice will wake you" in session.run(f"parley join c --as {role}")
        assert await_state(desk, role, "idle")["directory"].endswith(f":{world.project}")
        models[role].follow_notices()

    # With `parley connect` gone, Codex's hub is its MCP server from here on.
    link.process.kill()
    for role in sessions:
        await_state(desk, role, "unknown")
    desk.send("lead", "claude,codex", "Across the cut.")
    Connect(world, sshd)
    for role, model in models.items():
        model.wait_to_read("Across the cut.")
        await_state(desk, role, "idle")
        assert len(model.notices) == 1

    sessions["claude"].close()
    sessions["codex"].terminal.enter("/quit")
    for role in sessions:
        await_state(desk, role, "gone")
    assert not (world.store / "channels").exists()


def test_codex_needs_only_its_mcp_server_as_in_a_container(world, desk, model):
    desk.start_daemon()
    desk.join("lead")
    world.env["PARLEY_SOCKET"] = desk.socket
    world.run("setup", "codex", "--yes")
    configure(world, model)
    server = shared_server(world)
    session = CodexTerminal(world, model, "--remote", "unix://")
    assert "a notice will wake you" in session.run("parley join c --as worker")
    session.terminal.enter("/quit")
    thread = await_state(desk, "worker", "gone")["sid"]
    desk.send("lead", "worker", "While it was closed.")
    CodexTerminal(world, model, "--remote", "unix://", "resume", thread)  # It starts no MCP server.
    model.wait_for_notice(1)

    def hubs():
        everyone = psutil.process_iter(["cmdline", "environ"])
        own = (each.info for each in everyone if each.info["environ"])
        own = (each for each in own if each["environ"].get("HOME") == str(world.home))
        return [each for each in own if "parley_client.bridges.hub" in each["cmdline"]]

    assert hubs()
    server.kill()
    until(lambda: not hubs(), "the hub to end with Codex")
