"""The checks of the store and its channels."""

import os
import shlex
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing

from parley_client import filewatch
from parley_client.admin.doctor import team
from parley_client.admin.doctor.finding import BROKEN, OK, WARNING, Finding
from parley_client.errors import ParleyError
from parley_client.store.channel import ChannelFiles
from parley_client.store.home import ROSTER, TRANSCRIPT, Store
from parley_client.store.lock import Lock
from parley_client.store.roster import NEVER
from parley_client.text import command_lines
from parley_client.text.lists import named
from parley_client.wake.endpoints import reach

# A write holds its lock for one fsync. Only a first indexing takes longer than this.
_LOCK_TIMEOUT = 2.0


class _Onlooker(Lock):
    """Never exclusive, so that a reader does not take the chance to save an index."""

    def acquire(self, timeout: float, *, shared: bool = False) -> bool:
        return shared and super().acquire(timeout, shared=True)


def findings(store: Store) -> Iterator[Finding]:
    if not os.path.lexists(store.path):
        yield Finding("store", WARNING, f"{store.path} does not exist yet.", "parley setup")
        return
    try:
        yield from _access(store)
        yield from _watching(store)
        names = sorted({*store.channel_names(TRANSCRIPT), *store.channel_names(ROSTER)})
    except (OSError, ParleyError) as error:
        yield _failure(store, "store", error)
        return
    # The index is not trusted, since damage may lie in what it already covers.
    whole = Store(store.path, trust_index=False)
    found = [finding for name in names for finding in _channel(whole, name)]
    yield from found
    sound = {
        "locks": "None is stuck.",
        "lines": f"None is damaged. Channels: {len(names)}.",
        "mail": "No unread mail waits on a wake that cannot be made.",
        "team": "No role is blocked or limited, and no task's holder is gone.",
    }
    for check, detail in sound.items():
        if not any(finding.check in (check, "channel") for finding in found):
            yield Finding(check, OK, detail)


def _failure(store: Store, check: str, error: OSError | ParleyError) -> Finding:
    message = (store.explain(error) if isinstance(error, OSError) else error).message
    # An error's last sentence is its fix.
    detail, _, fix = message.rpartition(". ")
    if not detail:
        return Finding(check, BROKEN, message, "Repair that, or point PARLEY_HOME elsewhere.")
    return Finding(check, BROKEN, detail + ".", fix)


def _access(store: Store) -> Iterator[Finding]:
    folders = (store.root, store.channels, store.locks, store.state, store.sessions)
    present = [folder for folder in folders if os.path.lexists(folder.path)]
    for folder in present:
        os.close(folder.open_directory())
    try:
        for folder in present:
            # Unlike access(), this meets a sandbox's own refusal. The file has no name.
            tempfile.TemporaryFile(dir=folder.path).close()
    except OSError as error:
        error.filename = folder.path
        yield _failure(store, "store", error)
        return
    if sys.platform == "win32":  # Its mode says nothing about who may read it.
        yield Finding("store", OK, f"{store.path} is writable.")
    elif os.stat(store.path).st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        detail = f"{store.path} is open to other users."
        yield Finding("store", WARNING, detail, f"chmod go-rwx {shlex.quote(store.path)}")
    else:
        yield Finding("store", OK, f"{store.path} is writable and private.")


def _watching(store: Store) -> Iterator[Finding]:
    try:
        filewatch.Watcher(store.path).close()
    except OSError as error:
        yield Finding(
            "store",
            WARNING,
            f"Changes are found by polling, which is slower: {filewatch.explain(error)}.",
            "Raise the limit or close programs that watch files, then: parley daemon restart",
        )


def _channel(store: Store, name: str) -> Iterator[Finding]:
    lock = _Onlooker(store.locks, name + ".lock")
    try:
        yield from _lock(name, lock)
        with closing(ChannelFiles(store, name, lock)) as files:
            files.open("read")
            yield from _damage(store, name + TRANSCRIPT, files.transcript.damaged_lines())
            yield from _damage(store, name + ROSTER, files.roster.damaged_lines)
            yield from _mail(files)
            yield from team.findings(files)
    except (OSError, ParleyError) as error:
        yield _failure(store, "channel", error)


def _lock(channel: str, lock: Lock) -> Iterator[Finding]:
    if not lock.folder.stat(lock.name):
        return
    free = lock.acquire(_LOCK_TIMEOUT, shared=True)
    lock.release()
    if not free:
        path = shlex.quote(os.path.join(lock.folder.path, lock.name))
        yield Finding(
            "locks",
            BROKEN,
            f"{channel} has been locked for {_LOCK_TIMEOUT:g} s, and nobody can send on it.",
            f"Resume or end the holder, and do not delete the file. To find it: lsof {path}",
        )
    elif not lock.enforced:
        yield Finding(
            "locks",
            WARNING,
            f"{channel} cannot be locked here, so two writers may both pass a check.",
            "Point PARLEY_HOME at a local file system.",
        )


def _damage(store: Store, file: str, lines: list[int]) -> Iterator[Finding]:
    if lines:
        yield Finding(
            "lines",
            WARNING,
            f"{os.path.join(store.channels.path, file)} is damaged at line {named(lines)}.",
            "Readers skip such lines. Leave them, and repeat the send or join that was lost.",
        )


def _mail(files: ChannelFiles) -> Iterator[Finding]:
    for claim in files.roster.members.values():
        # A role that chose never to be woken reads in its own time.
        unread = claim.wake != NEVER and files.unread(claim)
        if unread and (problem := reach(files.store, claim)["wakeProblem"]):
            recv = command_lines.recv(files.name, claim.role, None, files.positions.of(claim).read)
            yield Finding(
                "mail",
                WARNING,
                f"{claim.role} on {files.name} has {unread} unread and cannot be woken: {problem}.",
                f"Resume its session, and run there: {recv}",
            )
