"""Starting Qwen Code for a team. Its MCP server records the session, and wakes it."""

import os
import re
import uuid

from parley_client.harnesses.launching import Launch, Start, as_text
from parley_client.harnesses.qwen import home, settings
from parley_client.harnesses.table import BY_NAME

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def preview(start: Start) -> list[str]:
    return _command(start, "ID")


def prepare(start: Start) -> Launch:
    sid = start.resume if _resumes(start) else str(uuid.uuid4())
    asks = settings.asks_for_trust(os.path.realpath(start.directory))
    dialog = "Qwen Code asks whether you trust this folder" if asks else ""
    return Launch(_command(start, sid), {}, sid, dialog)


def _resumes(start: Start) -> bool:
    """It continues a session only in the directory where that began."""
    transcript = home.transcript(start.resume, os.path.realpath(start.directory))
    return bool(_ID.fullmatch(start.resume) and home.tail(transcript, 1))


def _command(start: Start, new_id: str) -> list[str]:
    # One at sign after a space, and it takes each of them for a file to attach.
    prompt = re.sub(r"(?<=\s)@", r"\\@", as_text(start.prompt))
    return [
        BY_NAME["qwen"].program,
        *(["--resume", start.resume] if _resumes(start) else ["--session-id", new_id]),
        *([f"--model={start.model}"] if start.model else []),
        *start.args,
        f"--prompt-interactive={prompt}",
    ]
