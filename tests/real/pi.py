"""A real Pi session in a terminal."""

import json

from parley_client.harnesses.configuring.script import script
from tests.real.terminal import Prompted, Terminal
from tests.support import until

ENV = {"PI_OFFLINE": 1, "PI_SKIP_VERSION_CHECK": 1, "PI_TELEMETRY": 0}

# Pi shows neither its session id nor whether it is idle, so a second extension reports them.
_OBSERVER = """
import { renameSync, writeFileSync } from "node:fs";
export default function (pi) {
  const file = `${process.env.HOME}/pi-${process.pid}.json`;
  for (const name of ["session_start", "agent_start", "agent_settled"]) {
    pi.on(name, (_event, ctx) => {
      if (name === "session_start") globalThis.starts = (globalThis.starts ?? 0) + 1;
      const id = ctx.sessionManager.getSessionId();
      const state = { id, idle: name !== "agent_start", starts: globalThis.starts };
      writeFileSync(`${file}.new`, JSON.stringify(state));
      renameSync(`${file}.new`, file);
    });
  }
}
"""

# What Pi shows when a command has run to its end. Until then, it may discard what is typed.
_FINISHED = {
    "/new": "New session started",
    "/reload": "Reloaded ",
    "/resume": "Resumed session",
    "/clone": "Cloned to new session",
    "/fork": "Forked to new session",
}


def install_extension(world, name="parley.js"):
    """Without `parley setup`. The extension then finds `parley` on PATH."""
    directory = world.home / ".pi/agent/extensions"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(script("pi", "parley"), "utf-8")
    return directory / name


def configure(world, model):
    """Returns the options that select `model`."""
    path = world.home / ".pi/agent/models.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    providers = json.loads(path.read_text())["providers"] if path.exists() else {}
    name = f"scripted{model.url.rpartition(':')[2]}"
    providers[name] = _provider(model) | {"models": [{"id": "m"}]}
    path.write_text(json.dumps({"providers": providers}))
    return ["--model", f"{name}/m"]


def make_default(world, model):
    """For a Pi that Parley starts. It knows `test/m`, and `test/priced`, which has a price."""
    world.env |= {name: str(value) for name, value in ENV.items()}
    price = {"input": 1, "output": 10, "cacheRead": 0, "cacheWrite": 0}
    provider = _provider(model) | {"models": [{"id": "m"}, {"id": "priced", "cost": price}]}
    settings = {"defaultProvider": "test", "defaultModel": "m", "retry": {"baseDelayMs": 1}}
    directory = world.home / ".pi/agent"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "models.json").write_text(json.dumps({"providers": {"test": provider}}))
    (directory / "settings.json").write_text(json.dumps(settings))


def _provider(model):
    return {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "none"}


class Pi(Prompted):
    def __init__(self, world, model, *arguments, env=None):
        """Returns once it is idle. It does not install Parley's extension."""
        self.world, self.model = world, model
        observer = world.home / "observer.js"
        observer.write_text(_OBSERVER)
        options = [*configure(world, model), "-e", observer]
        self.terminal = Terminal(world, "pi", *options, *arguments, env=ENV | (env or {}))
        self.pid = self.terminal.pid
        self.wait_until_idle()

    def _state(self):
        path = self.world.home / f"pi-{self.pid}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    @property
    def id(self):
        return self._state()["id"]

    def wait_until_idle(self):
        until(lambda: self._state().get("idle"), "Pi to be idle")

    def switch(self, command, choice=None):
        """Give a command that starts a session anew. `choice` shows when its menu is open."""
        before = self._state()["starts"]
        self.prompt(command)
        if choice:
            self.terminal.wait_for(choice)
            self.terminal.press("Enter")
        until(lambda: self._state()["starts"] > before, f"{command} to take effect")
        self.terminal.wait_for(_FINISHED[command])

    def close(self):
        self.prompt("/quit")
        until(self.terminal.has_ended, "Pi to end")
