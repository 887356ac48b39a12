import subprocess
import sys

import pytest

from tests.soak.__main__ import PRIVATELY
from tests.soak.tally import Sent, early_and_late, stored_in, tally
from tests.store.local import line, needs
from tests.support import REPOSITORY

CONFIRMED = [Sent(1, "one", ["b"]), Sent(2, "two", ["b"]), Sent(3, "three", ["b"])]
ONE, TWO, THREE = ALL = [(sent.seq, sent.text) for sent in CONFIRMED]

# What is stored, what `b` was shown, what was overdue, and the harm.
HISTORIES = {
    "healthy": (ALL, ALL, [], {}),
    "not stored": ([ONE, TWO], [ONE, TWO], [], {"lost": {"three"}}),
    "passed over": (ALL, [ONE, THREE], [], {"lost": {"two"}}),
    "stored twice": ([*ALL, (4, "two")], ALL, [], {"duplicated": {"two"}}),
    "shown twice": (ALL, [ONE, TWO, TWO, THREE], [], {"duplicated": {"two"}}),
    "stored as another": ([ONE, TWO, (4, "three")], ALL, [], {"misnumbered": {"three"}}),
    "shown as another": (ALL, [ONE, TWO, (4, "three")], [], {"misnumbered": {"three"}}),
    "out of order": ([ONE, THREE, TWO], ALL, [], {"misnumbered": {"two"}}),
    "never read": (ALL, [ONE], [], {"never noticed": {"two", "three"}}),
    "read only for later mail": (ALL, ALL, ["two"], {"never noticed": {"two"}}),
}


@pytest.mark.parametrize("case", HISTORIES)
def test_the_tally_counts_each_kind(case):
    stored, shown, overdue, harm = HISTORIES[case]
    transcript = b'{"torn\n'.join(line(text, seq=seq) for seq, text in stored)
    found = tally(CONFIRMED, stored_in(transcript), {"b": shown, "other": []}, overdue)
    assert {kind: texts for kind, texts in found.items() if texts} == harm


def test_growth_is_told_from_warming_up_and_from_a_spike():
    assert early_and_late([1, 5, 8, 9, 9, 9, 9, 9, 9, 9, 30, 9]) == (9, 9)
    assert early_and_late(range(12)) == (4, 10)


@pytest.mark.faults
def test_a_small_soak():
    needs(*PRIVATELY)
    size = ("--messages", "2400", "--rounds", "12", "--processes", "8")
    command = (sys.executable, "-m", "tests.soak", *size)
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lost: 0\nduplicated: 0\nmisnumbered: 0\nnever noticed: 0\n" in done.stdout
