"""`parley setup`: a plan that changes nothing, and carrying it out. The daemon serves neither."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from parley_client.errors import ParleyError
from parley_client.harnesses.configuring import Obstacle, Site, files, record, setup_of
from parley_client.harnesses.configuring.edits import Edit, edit
from parley_client.harnesses.configuring.layers import Reader
from parley_client.harnesses.table import BY_NAME
from parley_client.store.home import Store
from parley_client.text.escaping import field


class Plan(NamedTuple):
    creates_store: bool
    edits: dict[str, list[Edit]]
    """By harness."""

    def changes(self) -> list[tuple[str, Edit]]:
        return [(wake, e) for wake, edits in self.edits.items() for e in edits if e.changes]

    def outline(self) -> list[tuple[str, list[str]]]:
        return [(each.path, each.changes) for _, each in self.changes()]


def command() -> str:
    """This installation's `parley`. A symlink stays one, as it outlives an upgrade."""
    installed = os.path.join(sysconfig.get_path("scripts"), "parley")
    running = sys.argv[0] if os.path.basename(sys.argv[0]) == "parley" else installed
    on_path = shutil.which("parley")
    if os.path.exists(running + ".exe"):  # On Windows, whose launchers take that off argv[0].
        running += ".exe"
    if not os.path.exists(running):
        raise ParleyError("not_installed", "Run this through the installed `parley` command.")
    return os.path.abspath(on_path if on_path and os.path.samefile(on_path, running) else running)


def is_installed(wake: str) -> bool:
    """An editor's built-in copy has a configuration, but is not on PATH."""
    return bool(shutil.which(BY_NAME[wake].program)) or os.path.isdir(setup_of(wake).directory())


def edits_for(store: Store, wake: str, *, remove: bool = False) -> list[Edit]:
    known = record.read()
    wanted = setup_of(wake).files(Site(command(), store.path))
    return [edit(file, known.get(file.path, {}), remove=remove) for file in wanted]


def obstacles_for(store: Store, wake: str, edits: list[Edit]) -> list[Obstacle]:
    """What is still in the way in the current directory once `edits` are made."""
    found = [obstacle for each in edits for obstacle in each.obstacles]
    if settings := BY_NAME[wake].module("settings"):
        reader = Reader({each.path: each.content for each in edits if each.changes})
        found += settings.obstacles(Site(command(), store.path), reader)
        found += reader.unreadable
    # A project's files may be anyone's.
    return [
        Obstacle(field(each.detail), field(each.fix), each.refuses, field(each.only_with))
        for each in dict.fromkeys(found)
    ]


def make_plan(store: Store, harnesses: Sequence[str], *, remove: bool) -> Plan:
    """For the harnesses named, or else for all that are here. Refuses what could not be done."""
    if unknown := [wake for wake in harnesses if wake not in BY_NAME]:
        choices = ", ".join(sorted(BY_NAME))
        raise ParleyError("usage", f"Unknown harness {unknown[0]!r:.40}: use one of {choices}.")
    chosen = harnesses or [wake for wake in sorted(BY_NAME) if remove or is_installed(wake)]
    if not remove and os.path.exists(store.path):
        os.close(store.root.open_directory())
    try:
        result = Plan(
            not remove and not os.path.exists(store.path),
            {wake: edits_for(store, wake, remove=remove) for wake in chosen},
        )
        for _, each in result.changes():
            files.check_writable(each.path)
            files.check_writable(record.path())
    except ParleyError as error:
        raise ParleyError(error.code, f"{error.message} Nothing was changed.") from error
    return result


def carry_out(store: Store, harnesses: Sequence[str], agreed: Plan, *, remove: bool) -> None:
    # A running harness may have rewritten its files while the user was reading the plan.
    fresh = make_plan(store, harnesses, remove=remove)
    if fresh.outline() != agreed.outline():
        raise ParleyError("config_changed", "The files changed meanwhile. Run this again.")
    if fresh.creates_store:
        store.root.create()
    known = record.read()
    for each in (each for edits in fresh.edits.values() for each in edits):
        if each.changes and each.content is None:
            with suppress(FileNotFoundError):  # Two harnesses may share a linked directory.
                os.unlink(each.path)
        elif each.changes and each.content is not None:
            files.write(each.path, each.content)
        if each.recorded != known.get(each.path, {}):
            record.put(each.path, each.recorded)
