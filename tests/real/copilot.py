"""A real GitHub Copilot CLI session in a terminal."""

import json

from tests.real import install
from tests.real.terminal import Terminal


def make_default(world, model, *, trusted=True):
    """Every Copilot of this world then asks `model`, with no login."""
    world.env |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1",
        "COPILOT_MODEL": "m",
        "COPILOT_CACHE_HOME": str(install.COPILOT.directory / "unpacked"),  # Once, not per HOME.
    }
    (world.home / ".copilot").mkdir(exist_ok=True)
    folders = [str(world.project)] if trusted else []
    (world.home / ".copilot/config.json").write_text(json.dumps({"trustedFolders": folders}))


class Copilot:
    def __init__(self, world, model, *arguments, command=("copilot",)):
        self.model = model
        self.terminal = Terminal(world, *command, *arguments)

    def prompt(self, text):
        self.terminal.wait_for("/ commands")  # It shows this only while it is idle.
        self.terminal.enter(text)

    def run(self, *steps):
        """Have the model run these. Returns their outputs."""
        script = self.model.script(*steps)
        self.prompt(script.cue)
        return script.wait()
