"""A program in a terminal of its own, which tmux provides."""

import uuid

from tests.support import until


class Terminal:
    def __init__(self, world, *command, env=None):
        """It starts in `world.project`, with the world's environment and `env`."""
        self._world = world
        self._socket = world.runtime / f"tmux-{uuid.uuid4().hex[:8]}"
        # The screen of a program that has ended often says why.
        keep = ("start-server", ";", "set", "-g", "remain-on-exit", "on", ";")
        window = ("-x", 200, "-y", 50, "-c", world.project, "-P", "-F", "#{pane_pid}")
        self.pid = int(self._tmux(*keep, "new-session", "-d", *window, "env", *command, env=env))
        world.terminals.append(self)

    def _tmux(self, *arguments, code=0, **options):
        command = ("tmux", "-u", "-f", "/dev/null", "-S", self._socket, *arguments)
        return self._world.spawn(*command, **options).finish(code).out

    def screen(self):
        return self._tmux("capture-pane", "-p", "-J", code=None)

    def wait_for(self, text):
        until(lambda: text in self.screen(), f"{text!r} on the screen")

    def press(self, *keys):
        """Keys by tmux's names: Enter, Escape, C-c."""
        self._tmux("send-keys", *keys)

    def type(self, text):
        """Type one short line, and wait until it shows."""
        before = self.screen().count(text)
        self.press("-l", "--", text)
        until(lambda: self.screen().count(text) > before, f"the echo of {text!r}")

    def enter(self, text):
        self.type(text)
        self.press("Enter")

    def has_ended(self):
        return self._tmux("display-message", "-p", "#{pane_dead}", code=None).strip() != "0"

    def close(self):
        self._tmux("kill-server", code=None)


class Prompted:
    """For a session that has `terminal`, `model`, `id` and `wait_until_idle`."""

    def prompt(self, text):
        self.wait_until_idle()
        self.terminal.enter(text)

    def run(self, *commands):
        """Have the model run these. Returns the last output, once the turn is over."""
        output = self.model.run(self, *commands)
        self.wait_until_idle()
        return output

    def clear(self):
        before = self.id
        self.prompt("/clear")
        until(lambda: self.id != before, "a new session id")
