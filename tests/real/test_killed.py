"""A sender learns that a killed session has ended, and is not sent to set-up."""

import os
import signal

import pytest

from tests.real.opencode import OpenCode, install_plugin
from tests.real.pi import Pi, install_extension
from tests.real.pi_and_opencode import helpers
from tests.support import until


@pytest.mark.parametrize(
    ("harness", "install"), [(Pi, install_extension), (OpenCode, install_plugin)]
)
def test_its_session_has_ended(world, model, harness, install):
    install(world)
    world.join("peer")
    session = harness(world, model)
    session.run("parley join c --as agent")
    os.kill(session.pid, signal.SIGKILL)
    until(lambda: not helpers(world), "the helper to end")
    told = world.run("send", "c", "--as", "peer", "--to", "agent", "-m", "There?").err
    assert f"its {harness.__name__} session has ended" in told and "setup" not in told
