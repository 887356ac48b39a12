"""Codex: noticing that a thread was compacted, and adding its briefing to its history.

A hook could do this, but Codex stops at a dialog for each new one. Its server tells only a
thread's subscribers of a compaction, so we read the *rollout*, in which Codex saves the thread.
"""

import os
from glob import escape, glob

from parley_client.harnesses.codex import app_server
from parley_client.harnesses.codex import home as homes
from parley_client.harnesses.interfaces import Unreachable
from parley_client.store.folder import Folder
from parley_client.store.sessions import Endpoint

_HEADING = "[Parley reminder]"
# Within a text, their quotes would be escaped.
_COMPACTED, _BRIEFED = b'"type":"compacted"', f'"text":"{_HEADING}'.encode()
_TIMEOUT = 2.0


class Context:
    def __init__(self, endpoint: Endpoint) -> None:
        self._home, self._thread = homes.locate(endpoint)
        self._rollout, self._offset = "", 0
        self._is_compacted = self._is_resumed = False

    def resumed(self) -> None:
        # Only a team gives a thread its own server, and it briefs the thread at each start.
        self._is_resumed = not homes.has_own_server(self._home, self._thread)

    def needs_briefing(self) -> bool:
        saved = f"{escape(self._home)}/sessions/*/*/*/rollout-*-{self._thread}.jsonl"
        self._rollout = self._rollout or next(iter(glob(saved)), "")
        if self._rollout:
            self._read_on()
        return self._is_compacted or self._is_resumed

    def _read_on(self) -> None:
        directory, name = os.path.split(self._rollout)
        # Any agent can name a home, so the file may be a link or a pipe, which a Folder refuses.
        with open(Folder(directory).open(name), "rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                if _COMPACTED in line:  # It may repeat earlier briefings.
                    self._is_compacted = True
                elif _BRIEFED in line:
                    self._is_compacted = False

    def brief(self, text: str) -> None:
        if text and (connection := homes.connect(self._home, _TIMEOUT, self._thread)):
            content = [{"type": "input_text", "text": f"{_HEADING}\n{text}"}]
            item = {"type": "message", "role": "user", "content": content}
            try:
                with app_server.initialized(connection, _TIMEOUT) as server:
                    server.call("thread/inject_items", threadId=self._thread, items=[item])
            except app_server.Refused:
                pass  # The thread is not on this server, and asking again would not change that.
            except app_server.NoAnswer as error:
                raise Unreachable(f"Codex's app-server did not answer: {error}") from error
        self._is_compacted = self._is_resumed = False
