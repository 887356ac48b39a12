"""Each operation is failed, and killed, at each change that it makes to the store's files.

The changes are counted in a run that is left alone, so a new one is tested without being listed.
"""

import itertools
import os
import re
import sys

import pytest

from parley_client import ParleyError
from tests.store.disk import FAULTS, WRITE_FAULTS, Disk
from tests.store.local import line, needs
from tests.store.scenes import SCENES, SendAfterDotnet, channel
from tests.support import REPOSITORY

# What survives a power cut without having been synced. The kernel writes back in any order.
LUCK = {
    "nothing": lambda path: False,
    "the transcript": lambda path: path.name == "c.jsonl",
    "the names": lambda path: path.is_dir(),
    "our own state": lambda path: not path.match("channels/*") and path.name != "channels",
}
QUICK = ("first join", "send", "drop of the last")


def scenes(quick=()):
    return [
        pytest.param(name, marks=() if name in quick else pytest.mark.faults) for name in SCENES
    ]


class Trial:
    """One scene on a disk of its own."""

    def __init__(self, directory, scene, mac=False):
        self.home, self.scene = directory / "home", scene
        self.home.mkdir(parents=True)
        self.disk = Disk(self.home, directory / "notes", mac=mac)
        self.disk.run(lambda: scene.prepare(channel(self.home)))
        self.lasting = channel(self.home)
        self.disk.run(self.lasting.log)

    def step(self, at=None, fault=""):
        """Whether it was confirmed."""

        def view(c):
            return c.log(), c.members()

        def job():
            try:
                assert self.scene.step(self.lasting)
            except ParleyError as error:
                assert fault and error.code in ("io_error", "disk_full")
                # A daemon outlives the error, and must not remember what never reached the files.
                assert view(self.lasting) == view(channel(self.home))
                return False
            return True

        return self.disk.run(job, at, fault)

    def count(self):
        """The changes of a step that is left alone."""
        assert self.step() and self.disk.changes
        return self.disk.changes

    def check(self, confirmed):
        return self.disk.run(lambda: self._check(confirmed))  # A reader may mend the store.

    def _check(self, confirmed):
        scene, c = self.scene, channel(self.home)
        log = c.log()
        assert log in ([scene.after] if confirmed else scene.may_hold())
        assert self.lasting.log() == log
        members = c.members()
        if confirmed:
            assert tuple((role, each["sid"]) for role, each in members.items()) == scene.holders
        scene.check(c, log)
        return log

    def carry_on(self):
        self.disk.run(self._carry_on)

    def _carry_on(self):
        """No message is stored again by its id, and a new one gets a new seq."""
        scene, c = self.scene, channel(self.home)
        c.join("a")
        ours = scene.repeatable()
        for seq, text in ours[:1] + ours[-2:]:
            assert c.send(text, id=f"k{seq}") == seq
        used = scene.highest_seq()
        assert c.send("next") == used + 1
        assert channel(self.home).log() == [*scene.after, (used + 1, "next")]


def crashes(tmp_path, name):
    """Each point and fault of a scene, with a function that sets the scene up afresh."""
    numbers = itertools.count()

    def trial():
        return Trial(tmp_path / str(next(numbers)), SCENES[name])

    for at, call in enumerate(trial().count()):
        for fault in FAULTS + WRITE_FAULTS if call == "write" else FAULTS:
            print(f"change {at}, {call}: {fault}")
            yield trial, at, fault


@pytest.mark.parametrize("name", scenes(QUICK))
def test_a_repeat_finishes_an_interrupted_step_for_good(tmp_path, name):
    for new_trial, at, fault in crashes(tmp_path, name):
        trial = new_trial()
        confirmed = trial.step(at, fault)
        trial.check(confirmed)
        assert trial.step()
        trial.check(confirmed=True)
        trial.disk.cut_power()
        trial.check(confirmed=True)
        trial.carry_on()


def cut_short(trial, at, fault, luck):
    print("what survives:", luck)
    confirmed = trial.step(at, fault)
    trial.disk.cut_power(LUCK[luck])
    if not trial.check(confirmed) and isinstance(trial.scene, SendAfterDotnet):
        return  # Nobody had confirmed the history that the step builds on.
    assert trial.step()
    trial.check(confirmed=True)
    trial.carry_on()


@pytest.mark.faults
@pytest.mark.parametrize("name", SCENES)
def test_a_power_cut_in_the_middle_of_a_step(tmp_path, name):
    for new_trial, at, fault in crashes(tmp_path, name):
        for luck in LUCK if "killed" in fault else []:
            cut_short(new_trial(), at, fault, luck)


def test_a_power_cut_that_tears_a_drop(tmp_path):
    for new_trial, at, fault in crashes(tmp_path, "drop of the last"):
        if fault == "half killed":
            cut_short(new_trial(), at, fault, "the transcript")


@pytest.mark.parametrize("name", SCENES)
def test_what_was_confirmed_survives_a_power_cut(tmp_path, name):
    for number, luck in enumerate(LUCK.values()):
        trial = Trial(tmp_path / str(number), SCENES[name])
        assert trial.step()
        trial.disk.cut_power(luck)
        trial.check(confirmed=True)
        trial.carry_on()


@pytest.mark.parametrize("name", scenes(QUICK))
def test_what_was_confirmed_survives_a_power_cut_on_a_mac(tmp_path, name):
    trial = Trial(tmp_path, SCENES[name], mac=True)
    assert trial.step()
    trial.disk.cut_power()
    trial.check(confirmed=True)
    trial.carry_on()


@pytest.mark.parametrize(
    "history", [1, *(pytest.param(n, marks=pytest.mark.faults) for n in (0, 63, 70))]
)
def test_a_cut_at_every_byte_of_the_last_record(tmp_path, history):
    before = [(n, f"m{n}") for n in range(1, history + 1)]
    for kept in itertools.count():
        c = channel(tmp_path / str(kept))
        c.join("a")
        c.append(b"".join(line(text, seq=seq) for seq, text in before))
        start = c.path.stat().st_size
        c.send("cut", id="k")
        length = c.path.stat().st_size - start
        if kept == length:
            break
        os.truncate(c.path, start + kept)
        c = c if kept % 2 else channel(tmp_path / str(kept))
        whole = kept == length - 1  # Only its newline is missing.
        assert c.log() == ([*before, (history + 1, "cut")] if whole else before)
        seq = c.send("cut", id="k")
        assert seq == history + 1 if whole else seq > history
        # Nor may a writer that closes off no tail spoil what has now been confirmed.
        c.append(line("unlocked"))
        assert (c.send("cut", id="k"), c.send("next")) == (seq, seq + 2)
        after = [(seq, "cut"), (seq + 1, "unlocked"), (seq + 2, "next")]
        assert channel(tmp_path / str(kept)).log() == before + after
    assert kept > 80


STEP = """
import os, pathlib, sys, time
from tests.store.disk import whole_seconds
from tests.store.scenes import SCENES, channel
time.time = whole_seconds
c = channel(pathlib.Path(sys.argv[1]))
os.getppid()  # Marks the end of the imports.
SCENES[sys.argv[2]].step(c)
"""
CHANGES = {
    "open": r"creat|open(at2?)?(?=\(.*O_(CREAT|TRUNC))",
    "mkdir": r"mkdir(at)?",
    "write": r"p?write(v2?|64)?|sendfile|copy_file_range|fallocate",
    "ftruncate": r"f?truncate",
    "fsync": r"f(data)?sync",
    "replace": r"rename(at2?)?|(sym)?link(at)?",
    "unlink": r"unlink(at)?|rmdir",
}


@pytest.mark.faults
@pytest.mark.parametrize("name", SCENES)
def test_the_kernel_sees_no_change_that_was_not_counted(world, tmp_path, name):
    strace = needs("strace", "-o", str(tmp_path / "trace"))
    counted = Trial(tmp_path / "counted", SCENES[name]).count()
    traced = Trial(tmp_path / "traced", SCENES[name])
    command = *strace, sys.executable, "-B", "-c", STEP, traced.home, name
    world.spawn(*command, cwd=REPOSITORY).finish()
    lines = (tmp_path / "trace").read_text().partition("\ngetppid(")[2].splitlines()
    seen = [
        call for each in lines for call, form in CHANGES.items() if re.match(rf"({form})\(", each)
    ]
    assert seen == counted
