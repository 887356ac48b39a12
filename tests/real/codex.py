"""Real Codex sessions: on the shared app-server with a stand-in for the TUI, or in a terminal."""

import json
import subprocess
import time
from contextlib import ExitStack

import psutil
import tomlkit
from websockets.sync.client import unix_connect

from parley_client.harnesses.codex.app_server import AppServer
from parley_client.harnesses.codex.home import connect
from tests.real.terminal import Terminal
from tests.support import TIMEOUT, until


def configure(world, model, **of_provider):
    """Point new sessions at `model`, and keep whatever else the configuration says."""
    home = world.home / ".codex"
    (home / "app-server-daemon").mkdir(parents=True, exist_ok=True)
    updater = {"updater": {"autoUpdateEnabled": False}}
    (home / "app-server-daemon/settings.json").write_text(json.dumps(updater))
    path = home / "config.toml"
    config = tomlkit.parse(path.read_text() if path.exists() else "").unwrap()
    provider = {"name": "scripted", "base_url": f"{model.url}/v1", "request_max_retries": 0}
    config |= {
        "model": "scripted-model",
        "model_provider": "scripted",
        "model_providers": {"scripted": provider | of_provider},
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "features": config.get("features", {}) | {"plugins": False, "apps": False},
        # Trust is what makes workspace-write the default.
        "projects": {str(world.project): {"trust_level": "trusted"}},
    }
    path.write_text(tomlkit.dumps(config))


class Server:
    """The world's shared app-server. Its sessions' commands inherit `env`."""

    def __init__(self, world, env=None):
        self.world, self.env = world, env
        self.home = world.home / ".codex"
        self.home.mkdir(exist_ok=True)
        self.start()

    def start(self):
        command = ("codex", "app-server", "--listen", "unix://")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": None}
        self.process = self.world.spawn(*command, env=self.env, **quiet).process
        self.connect().close()

    def connect(self):
        def connected():
            assert self.process.poll() is None, "the app-server ended"
            return connect(str(self.home), TIMEOUT)

        return until(connected, "the app-server")

    def kill(self):
        """As in a crash. Some versions' npm launcher stays, with the server as its child."""
        launcher = psutil.Process(self.process.pid)
        servers = [child for child in launcher.children() if child.name() == "codex"]
        for server in servers or [launcher]:
            server.kill()
        self.process.wait(TIMEOUT)


def shared_server(world, env=None):
    if not hasattr(world, "codex_server"):
        world.codex_server = Server(world, env)
    return world.codex_server


class Codex:
    """A thread on the shared server, kept loaded by a subscriber as the TUI would keep it."""

    def __init__(self, world, model, /, *, sandboxed=True, env=None, **settings):
        """Returns once it is idle. `env` is for the server, if this session starts it.

        `settings` are further parameters of `thread/start`.
        """
        self.world, self.model = world, model
        configure(world, model)
        self.server = shared_server(world, env)
        self._settings = {"cwd": str(world.project), "approvalPolicy": "never"} | settings
        config = tomlkit.parse((self.server.home / "config.toml").read_text())
        if "parley" in config.get("mcp_servers", {}):
            # Codex starts a turn without a server that takes over a second, unless it is required.
            self._settings.setdefault("config", {})["mcp_servers.parley.required"] = True
        if not sandboxed:
            self._settings["sandbox"] = "danger-full-access"
        self._stack = ExitStack()
        started = self._attach("thread/start")
        assert started["sandbox"]["type"] == ("workspaceWrite" if sandboxed else "dangerFullAccess")
        self.id = started["thread"]["id"]

    def _attach(self, method, **params):
        self._websocket = self._stack.enter_context(
            unix_connect(
                sock=self.server.connect(),
                compression=None,
                open_timeout=TIMEOUT,
                ping_interval=None,
                close_timeout=0.1,
                max_queue=None,
            )
        )
        client = {"name": "test", "version": "1"}
        self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        return self.call(method, **self._settings, **params)

    @property
    def client(self):
        return AppServer(self._websocket, time.monotonic() + TIMEOUT)

    def call(self, method, **params):
        return self.client.call(method, **params)

    def resume(self):
        self._attach("thread/resume", threadId=self.id)

    def turns(self):
        return self.call("thread/read", threadId=self.id, includeTurns=True)["thread"]["turns"]

    def wait_until_idle(self):
        def is_idle():
            return self.call("thread/read", threadId=self.id)["thread"]["status"]["type"] == "idle"

        until(is_idle, "Codex to be idle")

    def prompt(self, text):
        self.wait_until_idle()
        self.call("turn/start", threadId=self.id, input=[{"type": "text", "text": text}])

    def run(self, *commands):
        """Have the model run these. Returns the last output, once the turn is over."""
        output = self.model.run(self, *commands)
        self.wait_until_idle()
        return output

    def close(self):
        """The server unloads the thread a minute later."""
        self._stack.close()


class CodexTerminal:
    """The TUI. Pass `--remote unix://` for the world's shared server."""

    def __init__(self, world, model, *arguments):
        self.model = model
        configure(world, model)
        self.terminal = Terminal(world, "codex", *arguments)
        self.terminal.wait_for("scripted-model")

    def prompt(self, text):
        # As a marked paste: Codex takes fast typing for one, and the Enter for a part of it.
        self.terminal.press("-l", "--", f"\x1b[200~{text}\x1b[201~")
        self.terminal.wait_for(text)
        pressed_at = 0

        def submitted():
            nonlocal pressed_at
            if time.monotonic() > pressed_at + 1:  # A session that is starting may ignore it.
                self.terminal.press("Enter")
                pressed_at = time.monotonic()
            return any(text in request.text for request in self.model.requests)

        until(submitted, "the prompt to be submitted")

    def run(self, *commands):
        """Have the model run these. Returns the last output, once the turn is over."""
        script = self.model.script(*commands)
        script.say = f"finished-{script.cue}"
        self.prompt(script.cue)
        self.terminal.wait_for(script.say)
        return script.wait()[-1]
