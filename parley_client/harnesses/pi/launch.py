"""Starting Pi for a team. One flag continues a session, or makes one with that id if it is lost."""

import uuid

from parley_client.harnesses.launching import UUID, Launch, Start, as_text
from parley_client.harnesses.table import BY_NAME


def preview(start: Start) -> list[str]:
    return _command(start, start.resume or "ID")


def prepare(start: Start) -> Launch:
    sid = start.resume if UUID.fullmatch(start.resume) else str(uuid.uuid4())
    return Launch(_command(start, sid), {}, sid)


def _command(start: Start, sid: str) -> list[str]:
    return [
        BY_NAME["pi"].program,
        *("--session-id", sid),
        *("--name", start.name),
        *(["--model", start.model] if start.model else []),
        *start.args,
        "--",
        as_text(start.prompt),
    ]
