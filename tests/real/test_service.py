"""The real Codex under the restrictions of the systemd unit."""

from pathlib import Path

from tests.real.codex import CodexTerminal
from tests.service.user_manager import UserManager


def test_the_service_can_run_codex_queue(world, model):
    planned = world.run("daemon", "install", "--dry-run", "--json").json[0]
    systemd = UserManager(world, Path(planned["path"]).name)
    systemd.daemon("install")
    world.env["PARLEY_DAEMON"] = "require"  # So that no sender delivers the notice.
    world.join("lead")
    session = CodexTerminal(world, model, "--sandbox", "danger-full-access", "--no-daemon")
    session.run("parley join c --as worker")
    model.follow_notices()
    world.send("lead", "worker", "Through the filter.")
    model.wait_to_read("Through the filter.")
    systemd.daemon("uninstall")
