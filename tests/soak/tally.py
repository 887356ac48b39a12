"""The verdict on one channel's history, and on a daemon's growth. No code of Parley's is used."""

import json
from collections import Counter
from contextlib import suppress
from statistics import median
from typing import NamedTuple


class Sent(NamedTuple):
    seq: int
    text: str
    """No two messages have the same."""
    to: list[str]


def stored_in(transcript):
    """The seq and text in each whole line. A full disk leaves torn ones."""
    stored = []
    for line in transcript.splitlines():
        with suppress(ValueError):
            record = json.loads(line)
            stored.append((record["seq"], record["text"]))
    return stored


def tally(confirmed, stored, shown, overdue=()):
    """The texts that suffered, by kind.

    `stored` and each role's `shown` are lists of seq and text. `overdue` holds the texts that
    stayed unread although all was quiet, even if later mail then brought their reader back.
    """
    lost, duplicated, misnumbered, unnoticed = set(), set(), set(), set(overdue)
    told = {sent.text: sent.seq for sent in confirmed}
    for view in (stored, *shown.values()):
        duplicated |= {text for text, n in Counter(text for _, text in view).items() if n > 1}
        previous = 0
        for seq, text in view:
            if seq != told.get(text) or seq <= previous:
                misnumbered.add(text)
            previous = seq
    lost |= told.keys() - {text for _, text in stored}
    for role, view in shown.items():
        texts, checkpoint = {text for _, text in view}, max(view, default=[0])[0]
        for sent in confirmed:
            if role in sent.to and sent.text not in texts:
                (lost if sent.seq <= checkpoint else unnoticed).add(sent.text)
    return {
        "lost": lost,
        "duplicated": duplicated,
        "misnumbered": misnumbered - duplicated,
        "never noticed": unnoticed - lost,
    }


def early_and_late(samples):
    """The usual value in the second quarter of a life and in its last. The first is warm-up."""
    quarter = len(samples) // 4
    return median(samples[quarter : 2 * quarter]), median(samples[-quarter:])
