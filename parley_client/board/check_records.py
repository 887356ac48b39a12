"""A command that was run, as the evidence holds it, and as much of that as a reader can use."""

from typing import Any

from parley_client.repo.checks import Check

# Of each stream, in a prompt: the first error and the summary of a test run.
_QUOTED = 8000
# Of each stream, in a sentence: the summary alone.
_ENDING = 400


def of(check: Check) -> dict[str, Any]:
    done = check.done
    return {
        "command": check.text,
        "argv": check.argv,
        "directory": check.directory,
        "exitCode": done.code,
        "timedOut": done.timed_out,
        "truncated": done.truncated,
        "seconds": round(done.seconds, 3),
        "stdout": done.stdout.decode(errors="backslashreplace"),
        "stderr": done.stderr.decode(errors="backslashreplace"),
    }


def is_red(command: dict[str, Any]) -> bool:
    return bool(command["exitCode"] or command["timedOut"])


def ending(command: dict[str, Any]) -> str:
    """To follow a clause that says how it failed. Empty if it printed nothing."""
    streams = (command[stream].strip()[-_ENDING:] for stream in ("stdout", "stderr"))
    printed = "\n".join(filter(None, streams))
    return f". Its output ends:\n{printed}" if printed else ""


def clipped(command: dict[str, Any]) -> dict[str, Any]:
    return command | {stream: _clipped(command[stream]) for stream in ("stdout", "stderr")}


def _clipped(text: str) -> str:
    half = _QUOTED // 2
    return text if len(text) <= _QUOTED else f"{text[:half]}\n[…]\n{text[-half:]}"
