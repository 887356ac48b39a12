import errno
import os
import re

import pytest

from parley_client import ParleyError
from tests.support import REPOSITORY

fcntl = pytest.importorskip("fcntl")


def full_sync_fails(monkeypatch, code):
    """Returns the list of plain syncs."""

    def fail(fd, command):
        raise OSError(code, os.strerror(code))

    plain = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", fail)
    monkeypatch.setattr(os, "fsync", plain.append)
    return plain


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.ENOTTY, errno.EINVAL])
def test_a_file_system_that_refuses_a_full_sync_gets_a_plain_one(c, monkeypatch, code):
    plain = full_sync_fails(monkeypatch, code)
    assert c.send("one") == 1 and plain


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC])
def test_a_full_sync_that_fails_confirms_nothing(c, monkeypatch, code):
    plain = full_sync_fails(monkeypatch, code)
    with pytest.raises(ParleyError, match=os.strerror(code)):
        c.send("one")
    assert not plain


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (r"\bf(data)?sync\(|\.f(data)?sync\b|import .*\bf(data)?sync\b", "store/syncing.py"),
        (r"(import|from) psutil", "process_table.py"),
    ],
    ids=["fsync", "psutil"],
)
def test_one_file_uses_it(pattern, home):
    files = [*REPOSITORY.glob("parley_client/**/*.py"), *REPOSITORY.glob("parleyd/**/*.py")]
    users = [file for file in files if re.search(pattern, file.read_text("utf-8"))]
    assert users == [REPOSITORY / "parley_client" / home]
