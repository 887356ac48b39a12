"""A real OpenCode session in a terminal."""

import json

from parley_client.harnesses.configuring.script import script
from tests.real.terminal import Prompted, Terminal
from tests.support import until

_SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")

# OpenCode shows neither its session id nor whether it is idle, so a second plugin reports them.
_OBSERVER = """
import { renameSync, writeFileSync } from "node:fs";
export const Observer = async () => {
  const file = `${process.env.HOME}/opencode-${process.pid}.json`;
  const state = { status: {} };
  return {
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && !properties.info.parentID) state.id = properties.info.id;
      else if (type === "session.status") state.status[properties.sessionID] = properties.status;
      else if (type === "message.updated" && properties.info.role === "assistant")
        state.agent = properties.info.agent;
      else return;
      writeFileSync(`${file}.new`, JSON.stringify(state));
      renameSync(`${file}.new`, file);
    },
  };
};
"""


def install_plugin(world, name="parley.js"):
    """Without `parley setup`. The plugin then finds `parley` on PATH."""
    directory = world.home / ".config/opencode/plugins"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(script("opencode", "parley"), "utf-8")
    return directory / name


def environment(world, model):
    """Keeps OpenCode offline and selects `model`, leaving the user's settings alone."""
    observer = world.home / "opencode-observer.js"
    observer.write_text(_OBSERVER)
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "none"},
        "models": {"m": {"name": "Scripted"}, "priced": {"cost": {"input": 1, "output": 10}}},
    }
    config = {"model": "test/m", "provider": {"test": provider}, "plugin": [observer.as_uri()]}
    env = {f"OPENCODE_DISABLE_{name}": 1 for name in _SWITCHED_OFF}
    return env | {"npm_config_offline": "true", "OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def make_default(world, model):
    """For an OpenCode that Parley starts. It knows `test/m`, and `test/priced`."""
    world.env |= {name: str(value) for name, value in environment(world, model).items()}


def configure(world, **settings):
    """Add to the user's own settings."""
    path = world.home / ".config/opencode/opencode.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


class OpenCode(Prompted):
    def __init__(self, world, model, *arguments, env=None):
        """Returns once it is idle. It does not install Parley's plugin."""
        self.world, self.model = world, model
        env = environment(world, model) | (env or {})
        self.terminal = Terminal(world, "opencode", *arguments, env=env)
        self.pid = self.terminal.pid
        self.terminal.wait_for("Scripted")

    def _state(self):
        path = self.world.home / f"opencode-{self.pid}.json"
        return json.loads(path.read_text()) if path.exists() else {"status": {}}

    @property
    def id(self):
        """Of the newest session that this process made, but no subagent. A prompt makes one."""
        return until(lambda: self._state().get("id"), "a session")

    @property
    def agent(self):
        """The one that gave the latest answer."""
        return self._state()["agent"]

    def wait_until_idle(self):
        until(
            lambda: all(each["type"] == "idle" for each in self._state()["status"].values()),
            "OpenCode to be idle",
        )

    def shell(self, command):
        """Run a command as the user does, with `!`."""
        self.wait_until_idle()
        self.terminal.press("!")
        self.terminal.wait_for("Shell")
        self.terminal.enter(command)

    def new(self):
        self.prompt("/new")
        self.terminal.wait_for("Ask anything")

    def close(self):
        self.prompt("/exit")
        until(self.terminal.has_ended, "OpenCode to end")
