"""A real Qwen Code session in a terminal."""

import json
from unittest import mock

from parley_client.harnesses.configuring.layers import merged
from tests.real.protocols import ChatCompletions
from tests.real.terminal import Prompted, Terminal
from tests.support import until

_QUIET = {
    "security": {"auth": {"selectedType": "openai"}},
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    # Each of these asks the model something on the side.
    "ui": {"enableFollowupSuggestions": False},
    "memory": {"enableManagedAutoMemory": False},
    "tools": {"approvalMode": "default"},
}
_PROMPT = "Type your message"


def configure(world, **settings):
    """Answer the first-run dialog, and add to the user's settings."""
    path = world.home / ".qwen" / "settings.json"
    path.parent.mkdir(exist_ok=True)
    present = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(merged([_QUIET, present, settings])))


def environment(model):
    return {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": "none", "OPENAI_MODEL": "m"}


def records(world):
    """Those of the sessions that are open."""
    return [json.loads(each.read_text()) for each in world.home.glob(".qwen/sessions/*.json")]


class Qwen(Prompted):
    def __init__(self, world, model, *arguments, command=("qwen",), env=None):
        """Returns once it shows its prompt. Only its settings and `arguments` approve commands."""
        self.world, self.model = world, model
        configure(world)
        others = {each["pid"] for each in records(world)}
        self.terminal = Terminal(world, *command, *arguments, env=environment(model) | (env or {}))
        self.terminal.wait_for(_PROMPT)
        self.pid = until(lambda: {each["pid"] for each in records(world)} - others).pop()
        """Of the process that has the session, which is not the terminal's first."""

    @property
    def id(self):
        return until(lambda: [r for r in records(self.world) if r["pid"] == self.pid])[0][
            "sessionId"
        ]

    def wait_until_idle(self):
        until(lambda: "esc to cancel" not in self.terminal.screen(), "Qwen Code to be idle")

    def compact(self):
        """It counts 1000 tokens as its own prompt, so the model must report more than that."""
        events = ChatCompletions.events

        def costlier(*arguments):
            return [each.replace('_tokens": 10', '_tokens": 50') for each in events(*arguments)]

        with mock.patch.object(ChatCompletions, "events", costlier):
            self.run("parley whoami")
            self.prompt("/compress")
            self.terminal.wait_for("compressed from")

    def close(self):
        self.prompt("/quit")
        until(self.terminal.has_ended, "Qwen Code to end")
