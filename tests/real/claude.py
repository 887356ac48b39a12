"""A real Claude Code session in a terminal."""

import json

from tests.real.terminal import Prompted, Terminal
from tests.support import until

_KEY = "sk-ant-scripted-model-0123456789"


def _update(path, values):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | values))


def configure(world, **settings):
    """Answer the first-run dialogs, and add to the user's settings."""
    answers = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [_KEY[-20:]]},
        "projects": {str(world.project): {"hasTrustDialogAccepted": True}},
    }
    _update(world.home / ".claude.json", answers)
    _update(world.home / ".claude" / "settings.json", settings)


def environment(model):
    return {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": _KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


class Claude(Prompted):
    def __init__(self, world, model, *arguments, mode="manual", allow="Bash", launcher=()):
        """Returns once it is idle. With `allow=None`, only the settings pre-approve commands."""
        self.world, self.model = world, model
        configure(world)
        env = environment(model)
        options = ["--permission-mode", mode, *(["--allowedTools", allow] if allow else [])]
        self.terminal = Terminal(world, *launcher, "claude", *arguments, *options, env=env)
        self.pid = self.terminal.pid
        self.terminal.wait_for("❯")
        self.wait_until_idle()

    def _record(self):
        try:
            return json.loads((self.world.home / f".claude/sessions/{self.pid}.json").read_text())
        except (OSError, ValueError):
            return {}

    @property
    def id(self):
        return until(self._record)["sessionId"]

    @property
    def inbox(self):
        return until(lambda: self._record().get("messagingSocketPath"), "the inbox")

    def wait_until_idle(self):
        until(lambda: self._record().get("status") in ("idle", "shell"), "Claude Code to be idle")

    def compact(self):
        self.prompt("/compact")
        self.terminal.wait_for("Compacted")

    def close(self):
        self.prompt("/exit")
        until(self.terminal.has_ended, "Claude Code to end")
