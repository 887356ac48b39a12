"""A real session dies with a notice outstanding, and is resumed. It runs no Parley command."""

import os
import signal

import pytest

from tests.real import install
from tests.real.claude import Claude
from tests.real.codex import Codex
from tests.support import until
from tests.wake.agents import NEVER_AGAIN, await_settled, configure


def notify(world, session):
    configure(world, repeat_seconds=[NEVER_AGAIN])
    world.join("lead")
    world.start_daemon()
    session.run("parley join c --as worker")
    world.send("lead", "worker", "Look.")
    session.model.wait_for_notice(1)
    await_settled(world, "worker")
    session.wait_until_idle()


@pytest.mark.parametrize("pin", [install.CODEX, install.OLD_CODEX], ids=lambda p: p.version)
def test_codex(world, model, pin):
    world.prefer(pin.bin)
    session = Codex(world, model, sandboxed=False)
    notify(world, session)
    world.daemon.send_signal(signal.SIGSTOP)  # So that it never sees the session closed.
    session.server.kill()
    session.server.start()
    session.resume()
    asked = len(model.requests)
    world.daemon.send_signal(signal.SIGCONT)
    until(lambda: any("[Parley #1 " in each.text for each in model.requests[asked:]))


def test_claude_with_no_bridge(world, new_model):
    session = Claude(world, new_model())
    notify(world, session)
    sid = session.id
    os.kill(session.pid, signal.SIGKILL)
    until(session.terminal.has_ended)
    told = world.run("send", "c", "--as", "lead", "--to", "worker", "-m", "More.").err
    assert "worker: unreachable" in told
    Claude(world, new_model(), "--resume", sid).model.wait_for_notice(2)
