"""Sends a delivery back: to its producer as a rewake, or to the coordinator as a respin."""

import shlex
from pathlib import Path

from parley_client.lane import branches, queue
from parley_client.lane.queue import Delivery, Setback
from parley_client.lane.records import Book, now
from parley_client.text.lists import named

COORDINATOR = "coordinator"
# More paths or branches than this say nothing new.
_MOST_NAMED = 20


def send_back(
    root: Path, book: Book, delivery: Delivery, setback: Setback, coordinator: str = COORDINATOR
) -> None:
    event = queue.route(delivery, setback)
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
    command = shlex.join(["parley", "lane", "submit", delivery.branch, "--as", delivery.producer])
    lines = [
        f"Rewake: {delivery.branch} did not land: {setback.why}.",
        *_situation(setback),
        f"Rebase on the new base, correct this, rerun your checks, then: {command}",
    ]
    return "\n".join(lines + ["", "Evidence:", setback.evidence] * bool(setback.evidence))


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
