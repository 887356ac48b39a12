"""The lane under directories with a space, and with Finder's files."""

import pytest

from parley_client.repo import places
from tests.board.conftest import agents  # noqa: F401
from tests.board.fakes import answer
from tests.repo.test_clutter import ATTRIBUTES, FINDER


@pytest.mark.faults
def test_no_worktree_has_a_space_and_the_releases_is_removed(repo, agents, monkeypatch):  # noqa: F811
    library = str(repo.world.home / "My Library")
    repo.world.env |= {"XDG_STATE_HOME": library, "XDG_CACHE_HOME": library}
    repo.deliver("first")
    with monkeypatch.context() as release:
        release.setattr(places, "chosen", places.usual)
        repo.lane("land")
    assert library in repo.git("worktree", "list")
    repo.during_gate("ls $PWD/gate.sh || exit 1")
    repo.deliver("second", approve=False)
    agents.script("reviewer", answer("nothing required"))
    repo.lane("review", "second", "--auto")
    repo.lane("land")
    assert "second" in repo.files() and " " not in agents.calls()[0].cwd
    assert library not in repo.git("worktree", "list")


def test_clutter_is_in_no_landings_way(repo):
    repo.deliver("work", {"notes": "a file\n", "docs/.DS_Store": "tracked\n"})
    for folder in (".", "notes", "notes/old", "docs", ".git/parley-lane"):
        (repo.root / folder).mkdir(exist_ok=True)
        (repo.root / folder / ".DS_Store").write_bytes(FINDER)
    (repo.root / ".git/parley-lane/._queue.json").write_bytes(ATTRIBUTES)
    repo.lane("land")
    assert (repo.root / "notes").read_text() == "a file\n"
    assert (repo.root / ".DS_Store").exists()
    [checkout] = repo.lane("audit", "--json", code=None).json[0]["worktrees"]
    assert checkout["findings"] == []
