"""Which session is calling, judged from the variables that harnesses give their commands."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from parley_client import trace
from parley_client.errors import Fix, Fixable, ParleyError
from parley_client.harnesses.table import HARNESSES, WAKE_TYPES, Harness
from parley_client.store.roster import NEVER

DETECT = "detect"


class Choice(NamedTuple):
    harness: Harness | None
    passed_over: tuple[Harness, ...] = ()
    """The others that this shell shows, if the choice between them was a guess."""


def _own_variables() -> Mapping[str, str]:
    return os.environ


_variables: Callable[[], Mapping[str, str]] = _own_variables


def read_variables_from(source: Callable[[], Mapping[str, str]]) -> None:
    """For a server that acts for several sessions: `source` gives those of the present caller."""
    global _variables
    _variables = source


def variables() -> Mapping[str, str]:
    """Those of the calling session's shell."""
    return _variables()


def session_of(harness: Harness, env: Mapping[str, str] | None = None) -> str | None:
    env = _variables() if env is None else env
    return next(filter(None, map(env.get, harness.sid_variables)), None)


def present() -> list[Harness]:
    """More than one if a harness was started from another's shell."""
    env = _variables()
    marked = [h for h in HARNESSES if env.get(h.marker, "").lower() in ("1", "true")]
    return [harness for harness in HARNESSES if harness in marked or session_of(harness)]


def is_sandboxed() -> bool:
    """Whether this process is in a harness's sandbox, which hides other processes."""
    if any(os.environ.get(each.sandbox_marker) for each in HARNESSES if each.sandbox_marker):
        return True
    # Their sandboxes on Linux are made by bubblewrap, which stays as their first process.
    with suppress(OSError), open("/proc/1/comm", "rb") as file:
        return file.read().strip() == b"bwrap"
    return False


def choose(preferred_wake: str | None = None) -> Choice:
    choice = _choose(preferred_wake)
    if trace.listeners:
        for line in _grounds(choice):
            trace.trace(f"harness detection: {line}")
    return choice


def _grounds(choice: Choice) -> Iterator[str]:
    """Only the names of variables: a harness keeps credentials in its own."""
    for harness in HARNESSES:
        names = (*harness.sid_variables, harness.marker, harness.address_variable)
        states = (f"{n} {'set' if _variables().get(n) else 'unset'}" for n in names if n)
        yield f"{harness.name}: {', '.join(states)}"
    if choice.harness is None:
        yield "no harness found"
    else:
        yield f"{'guessed' if choice.passed_over else 'chose'} {choice.harness.name}"


def _choose(preferred_wake: str | None) -> Choice:
    candidates = present()
    chosen = [harness for harness in candidates if harness.name == preferred_wake] or candidates
    if len(chosen) < 2:
        return Choice(chosen[0] if chosen else None)
    from parley_client.harnesses.processes import innermost  # Late: it needs psutil.

    if inner := innermost(candidates, session_of):
        return Choice(inner)
    # A marker with no session id was likely inherited.
    first = next((h for h in candidates if h.marker_suffices or session_of(h)), candidates[0])
    return Choice(first, tuple(harness for harness in candidates if harness is not first))


def session_id(explicit: str | None, harness: Harness | None) -> str | None:
    """None means that the role stands in for a session id."""
    if explicit is not None:
        return explicit
    if (given := _variables().get("PARLEY_ID")) is not None:
        return given.strip() or None
    return harness and session_of(harness)


def resolve_wake(wake: str, harness: Harness | None, explicit_sid: str | None) -> str:
    """The wake type that a join from this process stores."""
    if wake not in (DETECT, *WAKE_TYPES):
        choices = ", ".join((DETECT, *WAKE_TYPES))
        raise ParleyError("usage", f"Unknown wake type {wake!r:.40}: use one of {choices}.")
    if wake == NEVER:
        return wake
    if harness is None:
        if wake == DETECT:
            raise Fixable(
                "no_harness",
                "No coding agent was detected in this shell.",
                Fix("To join without waking, add", {"wake": NEVER}),
            )
        return wake
    if wake not in (DETECT, harness.name):
        raise ParleyError(
            "wake_conflict",
            f"The wake type {wake} contradicts this {harness.title} session. Leave `wake` out; if "
            "the role belongs to another harness, use `change_wake` once it is vacant.",
        )
    if not session_of(harness) and session_id(explicit_sid, harness) is None:
        raise ParleyError(
            "partial_harness",
            f"This is a {harness.title} shell without {harness.sid_variables[0]}. Have the model "
            f"run this join through its shell tool, or run `parley setup {harness.name}`.",
        )
    return harness.name


class Whereabouts(NamedTuple):
    key: str
    address: str
    pid: int


def _as_pid(digits: str) -> int | None:
    return int(digits) if digits.isdecimal() and len(digits) < 10 else None


def owner_of(address: str) -> int | None:
    """The pid in a socket's name: PID.sock, or PID-SUFFIX.sock if that was taken."""
    return _as_pid(os.path.basename(address).removesuffix(".sock").partition("-")[0])


def starter_pid(harness: Harness) -> int:
    """Of the harness that started this server. Its parent may be only a launcher."""
    return owner_of(_variables().get(harness.address_variable, "")) or os.getppid()


def start_mark(address: str) -> str:
    """How the key of the process that listens at `address` ends. Raises OSError.

    A process makes its socket when it starts, so this is its start time, and one that a sandbox
    does not hide.
    """
    return f"-{os.lstat(address).st_mtime_ns:x}"


def key_of(pid: int, address: str) -> str:
    """Names the process that has `pid` and listens at `address`."""
    with suppress(OSError):
        return f"pid{pid}{start_mark(address)}"
    return f"pid{pid}"


def whereabouts(harness: Harness, session: str, pid: int | None = None) -> Whereabouts:
    """Where this process's session can be woken. `pid` is the harness's, if the caller knows it."""
    address = _variables().get(harness.address_variable, "")
    if pid is None and harness.pid_in_address:
        pid = harness.module("home").pid_at(address)
    elif pid is None:
        pid = _as_pid(_variables().get(harness.pid_variable, ""))
    if not pid:
        return Whereabouts(session, address, 0)
    if owner_of(address) not in (None, pid):
        address = ""  # Inherited from an outer process of the same harness.
    return Whereabouts(key_of(pid, address), address, pid)
