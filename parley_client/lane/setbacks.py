"""Why a delivery goes back besides a conflict or a red gate, and how any is sent back.

A rewake goes to its producer. A respin archives the tip, and briefs the coordinator.
"""

from pathlib import Path

from parley_client.lane import queue
from parley_client.lane.git import branches
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book, now
from parley_client.repo.differences import changes
from parley_client.repo.git import ABSENT, GITLINK, git
from parley_client.text import command_lines
from parley_client.text.lists import named

COORDINATOR = "coordinator"
# More paths or branches than this say nothing new.
_MOST_NAMED = 20
# git takes a file for binary if it has a NUL this early.
_SNIFFED = 8000


def send_back(
    root: Path, book: Book, delivery: Delivery, setback: Setback, coordinator: str = COORDINATOR
) -> None:
    event = queue.way_back(delivery, setback)
    if event == "respin" and setback.kind == "conflict":
        setback.why += ", which survived a rewake"
    delivery.take(event)
    delivery.setback = setback
    if event == "rewake":
        book.tell(_rewake(delivery, setback), delivery.producer)
    else:
        delivery.withdrawn = now()
        setback.archive = branches.archive(root, delivery.branch, delivery.tip)
        book.tell(_brief(root, delivery, setback), coordinator)


def landings_met(root: Path, book: Book, tip: str, base: str, paths: list[str]) -> list[str]:
    """The branches landed since `tip` left `base`; with `paths`, those that changed one."""
    since = branches.commits(root, tip, base)
    return [
        each.branch
        for each in book.everything()
        if each.landing
        and each.landing.commit in since
        and (not paths or {*paths} & {*branches.changed_paths(root, each.landing.base, each.tip)})
    ][-_MOST_NAMED:]


def _situation(setback: Setback) -> list[str]:
    met = [f"It met the landing of {named(setback.met, _MOST_NAMED)}."] if setback.met else []
    return [f"New base: {setback.base}", *met]


def _rewake(delivery: Delivery, setback: Setback) -> str:
    command = command_lines.command("lane submit", delivery.branch, role=delivery.producer)
    lines = [
        f"Rewake: {delivery.branch} did not land: {setback.why}.",
        *_situation(setback),
        f"Rebase on the new base, correct this, rerun your checks, then: {command}",
    ]
    if setback.evidence:
        lines += ["", "Evidence:", setback.evidence]
    return "\n".join(lines)


def _brief(root: Path, delivery: Delivery, setback: Setback) -> str:
    base, tip = setback.base, delivery.tip
    head = [
        f"Respin: {delivery.branch} needs a fresh worker on a new branch: {setback.why}",
        *_situation(setback),
        f"The old tip is kept as {setback.archive}.",
    ]
    sections = {
        "Its brief": delivery.brief,
        "Its report": delivery.report,
        "What it changed": branches.diff(root, base, tip, []),
        "What main changed meanwhile": branches.diff(root, tip, base, setback.paths[:_MOST_NAMED]),
    }
    return "\n".join(head + [f"\n{title}:\n{text}" for title, text in sections.items() if text])


def unmet_requirements(
    root: Path, base: str, tip: str, merged: str, *, trailer: str | None, require_lf: bool
) -> list[str]:
    """Why `tip` goes back, if it does. `merged` is its merge with `base`."""
    found = []
    if trailer and (bare := without_trailer(root, trailer, tip, f"^{base}")):
        found.append(
            f"These commits lack the {trailer} trailer: {named([each[:12] for each in bare])}. "
            f"Add it with `git commit --amend --no-edit --trailer '{trailer}: WHO'`."
        )
    if require_lf and (paths := adding_crlf(root, base, merged)):
        found.append(f"It adds CRLF line endings to {named(paths)}. Save them with LF.")
    return found


def without_trailer(root: Path, trailer: str, *revisions: str) -> list[str]:
    """The commits among `revisions` that lack the trailer or leave it empty, newest first."""
    shape = f"--format=%H %(trailers:key={trailer},valueonly,unfold,separator=%x20)"
    asked = ("rev-list", "--no-commit-header", "--encoding=UTF-8", shape, *revisions, "--")
    rows = map(bytes.split, git(root, "-c", "trailer.separators=:", *asked).split(b"\n"))
    return [words[0].decode() for words in rows if len(words) == 1]


def adding_crlf(root: Path, old: str, new: str) -> list[str]:
    """Text files with more CRLF than before. No attribute exempts one, and a move adds none."""
    changed = changes(root, old, new)
    moved = {change.old_id for change in changed}
    files = [each for each in changed if each.new_mode[:3] == "100" and each.new_id not in moved]
    return [
        file.path
        for file in files
        if (count := _crlf(root, file.new_id))
        and (file.old_mode in (ABSENT, GITLINK) or count > _crlf(root, file.old_id))
    ]


def _crlf(root: Path, blob: str) -> int:
    content = git(root, "cat-file", "blob", blob)
    return 0 if b"\0" in content[:_SNIFFED] else content.count(b"\r\n")
