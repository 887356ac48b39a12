"""A real GitHub Copilot CLI session in a terminal."""

import json

from tests.real import install
from tests.real.terminal import Terminal


def configure(world, model, *, trusted=True):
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
