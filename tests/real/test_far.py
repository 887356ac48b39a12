"""Real harnesses on another machine, joined by `parley connect` and a real sshd."""

import pytest

from tests.real.claude import Claude
from tests.real.codex import CodexTerminal, configure, shared_server
from tests.support import World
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

    # With `parley connect` gone, Codex's relay is its MCP server from here on.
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
