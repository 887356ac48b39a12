"""Starting OpenCode for a team. It makes a session only at the first prompt.

The plugin `launch.js` then writes the session's id into a directory of ours, and holds the prompt
back until the session has its roles.
"""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from parley_client.harnesses.launching import Launch, Start, as_text
from parley_client.harnesses.opencode.one_shot import CONFIG, SESSION_ID, with_plugin
from parley_client.harnesses.table import BY_NAME
from parley_client.store.sessions import Endpoint

_ROW = BY_NAME["opencode"]
_PLUGIN = Path(__file__).with_suffix(".js")
_QUERY_TIMEOUT = 120


def preview(start: Start) -> list[str]:
    return _command(start, start.resume)


def prepare(start: Start) -> Launch:
    sid = start.resume if _is_kept(start) else ""
    config = with_plugin(start.variables, _PLUGIN)
    place = Path(mkdtemp(prefix="parley-"))
    job = {"place": str(place), "resume": sid, "prompt": start.prompt if sid else ""}

    def opened(_pid: int) -> Endpoint | None:
        with suppress(FileNotFoundError):
            if SESSION_ID.fullmatch(session := (place / "session").read_text()):
                return Endpoint(_ROW.name, session, session)
        return None

    return Launch(
        _command(start, sid),
        {CONFIG: json.dumps(config), "PARLEY_LAUNCH": json.dumps(job)},
        sid,
        opened=opened,
        joined=lambda _: (place / "joined").touch(),
        around=_removing(place),
    )


@contextmanager
def _removing(place: Path) -> Iterator[None]:
    try:
        yield
    finally:
        rmtree(place, ignore_errors=True)


def _is_kept(start: Start) -> bool:
    """If OpenCode cannot be asked, starting it will say why."""
    if not SESSION_ID.fullmatch(start.resume):
        return False
    # Not `export`, which can leave a lock that holds up the next start for a minute.
    query = f"select id from session where id = '{start.resume}'"
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            [_ROW.program, "db", query],
            cwd=start.directory,
            env=start.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_QUERY_TIMEOUT,
            check=False,
        )
        return bool(done.returncode) or start.resume.encode() in done.stdout
    return True


def _command(start: Start, resume: str) -> list[str]:
    return [
        _ROW.program,
        *([f"--model={start.model}"] if start.model else []),
        *start.args,
        # It sends no `--prompt` to a resumed session, so the plugin does.
        f"--session={resume}" if resume else f"--prompt={as_text(start.prompt)}",
    ]
