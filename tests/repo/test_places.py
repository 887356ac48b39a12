import os

import pytest

from parley_client import ParleyError
from parley_client.repo import places

KINDS = ("board", "reviews", "lane")


@pytest.fixture
def shared(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "SHARED", str(tmp_path / "shared"))
    (tmp_path / "shared").mkdir()
    return tmp_path.resolve() / f"shared/parley-{os.getuid()}"


@pytest.mark.parametrize("name", ["Ann Lee", "o'brien", "a(1)", "a:b", "a\tb"])
def test_a_home_that_a_shell_would_split_is_avoided(tmp_path, monkeypatch, shared, name):
    (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to(name)
    monkeypatch.setenv("HOME", str(tmp_path / "link"))
    found = {places.prepared(kind) for kind in KINDS}
    assert len(found) == 3 and {each.parent for each in found} == {shared}
    assert {each.stat().st_mode & 0o777 for each in (shared, *found)} == {0o700}


def test_state_directories_with_a_space_stay_apart_in_the_home(tmp_path, monkeypatch, shared):
    found = set()
    for name in ("one state", "another state"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / name))
        found.add(places.prepared("board"))
    home = tmp_path.resolve() / "home/.local/state/parley/worktrees"
    assert len(found) == 2 and {each.parent for each in found} == {home}


@pytest.mark.parametrize("planted", ["link", "open", "another's"])
def test_a_shared_place_that_is_not_private_is_refused(tmp_path, monkeypatch, shared, planted):
    monkeypatch.setenv("HOME", str(tmp_path / "Ann Lee"))
    (tmp_path / "target").mkdir(0o700)
    shared.symlink_to(tmp_path / "target") if planted == "link" else shared.mkdir(0o700)
    if planted == "open":
        shared.chmod(0o777)
    if planted == "another's":
        if os.getuid():
            pytest.skip("needs root")
        os.chown(shared, 12345, -1)
    with pytest.raises(ParleyError, match="XDG_STATE_HOME"):
        places.prepared("board")
    assert not list(shared.iterdir())
