"""Starting Claude Code for a team. It takes a session id, and keeps a record once it is open."""

import json
import os
import time
import uuid

from parley_client.harnesses import identity
from parley_client.harnesses.claude import home, setup, transcript
from parley_client.harnesses.configuring.layers import Reader, at, main_checkout
from parley_client.harnesses.launching import UUID, Launch, Start, as_text
from parley_client.harnesses.table import BY_NAME
from parley_client.store.sessions import Endpoint

_ROW = BY_NAME["claude"]
# Seconds. The record may name the inbox a moment late, and some sessions have none.
_TIME_TO_LISTEN = 2.0
# Seconds. Its first turn may be over between two of our looks.
_TIME_TO_BEGIN = 10.0


def preview(start: Start) -> list[str]:
    return _command(start, "ID")


def prepare(start: Start) -> Launch:
    sid = start.resume if _resumes(start) else str(uuid.uuid4())
    return Launch(_command(start, sid), {}, sid, _dialog(start), _Session(sid).opened)


def _resumes(start: Start) -> bool:
    directory = os.path.realpath(start.directory)
    return bool(UUID.fullmatch(start.resume) and transcript.path_of(start.resume, directory))


def _command(start: Start, new_id: str) -> list[str]:
    # This turns no sandbox on. One that is on would let a worktree's session move any branch.
    guard = {"sandbox": {"filesystem": {"denyWrite": list(map(str, start.guarded))}}}
    return [
        _ROW.program,
        *(["--resume", start.resume] if _resumes(start) else ["--session-id", new_id]),
        f"--name={start.name}",
        *([f"--model={start.model}"] if start.model else []),
        *(["--settings", json.dumps(guard)] if start.guarded else []),
        *start.args,
        "--",  # Some flags take any number of values.
        as_text(start.prompt),
    ]


def _dialog(start: Start) -> str:
    state = Reader().layer(setup.state_paths()[0]).data
    if not state.get("hasCompletedOnboarding"):
        return "Claude Code asks you to finish its set-up and log in"
    here = start.directory.resolve()
    folders = map(str, (here, *here.parents, main_checkout(str(here))))
    if not any(at(state, "projects", each, "hasTrustDialogAccepted") for each in folders):
        return "Claude Code asks whether you trust this folder"
    return ""


class _Session:
    """Found by its id, since a wrapper may start the process. Then by pid: `/clear` changes ids."""

    def __init__(self, sid: str) -> None:
        self._sid, self._began, self._pid = sid, time.time(), 0

    def opened(self, _pid: int) -> Endpoint | None:
        # A killed session leaves its record behind.
        new = (r for r in home.records() if r.session == self._sid and r.written >= self._began)
        record = home.record_of(self._pid) if self._pid else next(new, None)
        if not record or not (record.inbox or time.time() > record.started + _TIME_TO_LISTEN):
            return None
        if not (self._pid or _has_begun(record)):
            return None
        self._pid = record.pid
        key = identity.key_of(record.pid, record.inbox)
        return Endpoint(_ROW.name, record.session, key, record.inbox, record.pid)


def _has_begun(record: home.Record) -> bool:
    """Its inbox opens before it takes its first prompt, which a notice would then overtake."""
    is_late = time.time() > max(record.started, record.since) + _TIME_TO_BEGIN
    return record.status == "busy" or (is_late and record.status != "waiting")
