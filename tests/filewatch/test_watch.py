import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from parley_client import filewatch
from parley_client.filewatch import observer, sleeper
from parley_client.filewatch.sleeper import Sleeper
from tests.support import TIMEOUT, until


@pytest.mark.parametrize("module", [filewatch, observer], ids=["this platform", "watchdog"])
def test_each_kind_of_write_is_seen(tmp_path, module):
    (tmp_path / "appended").touch()
    (tmp_path / "deleted").touch()
    seen = set()
    with closing(module.Watcher(str(tmp_path))) as watching:
        (tmp_path / "created").touch()
        (tmp_path / "created").rename(tmp_path / "renamed")
        (tmp_path / "deleted").unlink()
        with (tmp_path / "appended").open("a") as file:
            file.write("x")
        wanted = {"appended", "created", "deleted", "renamed"}
        until(lambda: seen.update(watching.read(0.1)) or wanted <= seen)


@pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")
def test_a_write_that_overflowed_the_queue_is_seen(tmp_path):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if room > 100_000:
        pytest.skip("the queue is too long to fill")
    with (
        closing(filewatch.Watcher(str(tmp_path))) as watching,
        (tmp_path / "a").open("wb", buffering=0) as a,
        (tmp_path / "b").open("wb", buffering=0) as b,
    ):
        for _ in range(room):  # Two files, since the kernel merges equal neighbours.
            a.write(b"x")
            b.write(b"x")
        (tmp_path / "late").touch()
        assert "late" in watching.read(0)


def test_a_write_whose_event_watchdog_dropped_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr(observer.Watcher, "on_any_event", lambda self, event: None)
    monkeypatch.setattr(observer, "_SWEEP_INTERVAL", 0)
    with closing(observer.Watcher(str(tmp_path))) as watching:
        (tmp_path / "c.jsonl").touch()
        assert watching.read(TIMEOUT) == {"c.jsonl"}


def test_a_stream_that_macos_will_not_start_is_an_ordinary_failure(tmp_path, monkeypatch):
    def fail(self):
        raise SystemError("Cannot start fsevents stream")

    monkeypatch.setattr("watchdog.observers.api.EventEmitter.start", fail)
    threads = threading.active_count()
    with pytest.raises(OSError, match="fsevents"):
        observer.Watcher(str(tmp_path))
    assert threading.active_count() <= threads


def test_one_directory_can_be_watched_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(observer, "_SWEEP_INTERVAL", 2 * TIMEOUT)
    with closing(observer.Watcher(str(tmp_path))) as first:
        with closing(observer.Watcher(str(tmp_path))) as second:
            (tmp_path / "both").touch()
            assert "both" in first.read(TIMEOUT) & second.read(TIMEOUT)
        (tmp_path / "later").touch()
        until(lambda: "later" in first.read(0.1))


def test_an_append_ends_a_sleep(tmp_path):
    with ThreadPoolExecutor() as pool, closing(Sleeper(str(tmp_path))) as one:
        one.sleep(0, bool)
        paused = pool.submit(one.sleep, 2 * TIMEOUT, lambda name: name == "c.jsonl")
        (tmp_path / "c.jsonl").write_text("{}\n")
        paused.result(TIMEOUT)


def test_many_sleepers_leave_watchers_for_other_programs(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(
        sleeper, "Watcher", lambda path: made.append(filewatch.Watcher(path)) or made[-1]
    )
    for generation in (1, 2):
        with ExitStack() as stack:
            for _ in range(200):
                stack.enter_context(closing(Sleeper(str(tmp_path)))).sleep(0, bool)
        assert generation <= len(made) <= 8 * generation
    assert len(made) > 8
