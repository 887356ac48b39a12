"""Outputs: the files that the user has declared a check may write, such as `junit.xml`.

They are nobody's work. Before and after its commands, a gate puts them back as they were. So no
tree that passes holds one, and no pass rests on one that a worker wrote.
"""

from collections.abc import Callable, Iterable

import attrs

from parley_client.board import scope
from parley_client.board.run import Run
from parley_client.repo import differences, ignored_files, patches
from parley_client.repo.differences import Differences
from parley_client.repo.snapshots import Snapshot, WorkTree


def declared(run: Run) -> list[str]:
    return [*run.brief.project_file.outputs, *run.settings.outputs]


def others(run: Run, paths: Iterable[str]) -> list[str]:
    """The paths that are no outputs."""
    return scope.outside(declared(run), paths)


def changed(run: Run, old_tree: str, new_tree: str) -> list[str]:
    """The paths that differ, but for outputs."""
    changes = differences.changes(run.project, old_tree, new_tree)
    return others(run, (change.path for change in changes))


def apart(run: Run, found: Differences) -> Differences:
    """What differs, but for the outputs that git ignores."""
    return attrs.evolve(
        found, protected=others(run, found.protected), hidden=others(run, found.hidden)
    )


def take_back(
    place: WorkTree, tree: str, before: Snapshot, now: Snapshot, is_chosen: Callable[[str], bool]
) -> list[str]:
    """Gives the chosen paths their state in `tree`, and returns those that had another.

    Of an ignored file there is no copy. It is deleted if it is new since `before`, or else stays.
    """
    root = place.root
    changed = {change.path for change in differences.changes(root, tree, now.tree)}
    taken = set(filter(is_chosen, changed))
    if taken:
        taken -= differences.exposed(root, before, now.tree)  # They may be the user's.
        patches.restore(place, expected=now.tree, wanted=tree, spare=changed - taken)
    appeared = ignored_files.expanded(root, set(now.ignored) - set(before.ignored))
    new = {path for path in appeared if not ignored_files.is_among(before.ignored, path)}
    for path in filter(is_chosen, new | (now.protected.keys() - before.protected.keys())):
        (root / path).unlink(missing_ok=True)
        taken.add(path)
    return sorted(taken)
