"""Starting Copilot for a team. Our extension wakes the session, and reports its state."""

import os
import re
import uuid

from parley_client.errors import ParleyError
from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.copilot import settings, setup
from parley_client.harnesses.launching import Launch, Start, as_text
from parley_client.harnesses.table import BY_NAME

SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Names the session whose first prompt is its brief, so that the extension does not repeat that.
_BRIEFED = "PARLEY_COPILOT_BRIEFED"


def preview(start: Start) -> list[str]:
    return _command(start, "ID")


def prepare(start: Start) -> Launch:
    reader = Reader()
    flagged = "--experimental" in start.args
    if obstacle := settings.against_extension(settings.of_user(reader), flagged=flagged):
        raise ParleyError("bad_harness_config", f"{obstacle.detail} {obstacle.fix}")
    sid = start.resume if _resumes(start) else str(uuid.uuid4())
    trusts_all = start.variables.get("COPILOT_ALLOW_ALL") == "true"
    asks = not trusts_all and not settings.is_trusted(reader, str(start.directory))
    return Launch(
        _command(start, sid),
        {_BRIEFED: sid},
        sid,
        "Copilot CLI asks whether you trust this folder" if asks else "",
    )


def _resumes(start: Start) -> bool:
    events = setup.path_of("session-state", start.resume, "events.jsonl")
    return bool(SESSION_ID.fullmatch(start.resume)) and os.path.isfile(events)


def _command(start: Start, new_id: str) -> list[str]:
    new = [f"--session-id={new_id}", f"--name={start.name}"]
    return [
        BY_NAME["copilot"].program,
        *([f"--resume={start.resume}"] if _resumes(start) else new),
        *([f"--model={start.model}"] if start.model else []),
        *start.args,
        f"--interactive={as_text(start.prompt)}",
    ]
