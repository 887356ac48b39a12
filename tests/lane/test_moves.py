import os
import shutil
import sys

import pytest

from parley_client.errors import ParleyError
from parley_client.lane.git import merges, moves

INCOMING = {"shared.txt": "landed\n", "new/file": "new\n", ".env": "theirs\n", "deps": "a file\n"}


class Move:
    def __init__(self, repo):
        self.repo, self.state = repo, repo.root / ".git/state"
        self.old, self.tip = repo.tip(), repo.branch("work", INCOMING)
        self.new = merges.merge(repo.root, self.old, self.tip, "Merge\n")
        (repo.root / ".git/info/exclude").write_text(".env\ndeps/\n*.local\n")

    def __call__(self):
        return moves.move(
            self.repo.root, self.state, "main", self.old, self.new, {"work": self.tip}
        )

    def killed(self, script):
        """Move in a process that dies at the swap, after `script` has run in its place."""
        wrapper = self.repo.world.home / "bin/git"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\ncase "$*" in *update-ref*) {script}; kill -9 $PPID; exit 1;; esac\n'
            f'exec {shutil.which("git")} "$@"\n'
        )
        wrapper.chmod(0o755)
        code = (
            "from pathlib import Path; from parley_client.lane.git.moves import move; "
            f"move(Path(), Path('.git/state'), 'main', '{self.old}', '{self.new}', {{}})"
        )
        env = {"PATH": f"{wrapper.parent}:{os.defpath}"}
        self.repo.world.spawn(sys.executable, "-c", code, env=env, cwd=self.repo.root).finish(-9)


@pytest.fixture
def move(repo):
    return Move(repo)


def write(repo, name, text="mine\n"):
    (repo.root / name).parent.mkdir(exist_ok=True)
    (repo.root / name).write_text(text)


def status(repo):
    return repo.git("status", "--porcelain", "--ignored", "-b")


def test_unrelated_work_of_every_kind_survives(repo, move):
    for name in ("staged", "untracked", "x.local"):
        write(repo, name)
    repo.git("add", "staged")
    write(repo, "gate.sh")
    before = status(repo)
    assert move()
    assert (repo.tip(), status(repo)) == (move.new, before)
    assert (repo.root / "shared.txt").read_text() == "landed\n"


@pytest.mark.parametrize("name", ["shared.txt", "new", "new/file", ".env", "deps/library"])
def test_work_in_the_way_is_named_and_kept(repo, move, name):
    repo.git("config", "merge.autoStash", "true")
    write(repo, name)
    before = status(repo)
    with pytest.raises(moves.Blocked, match=f"in the way: '{name.removesuffix('/library')}'"):
        move()
    assert (repo.tip(), status(repo)) == (move.old, before)
    assert (repo.root / name).read_text() == "mine\n"


def test_an_edit_that_git_was_told_to_overlook_is_kept(repo, move):
    repo.git("update-index", "--assume-unchanged", "shared.txt")
    write(repo, "shared.txt")
    with pytest.raises(moves.Blocked, match=r"shared\.txt"):
        move()
    assert (repo.root / "shared.txt").read_text() == "mine\n"


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/main.lock"])
def test_a_lock_that_is_not_ours_stays(repo, move, lock):
    (repo.root / ".git" / lock).touch()
    with pytest.raises(moves.Blocked, match=lock):
        move()
    assert status(repo) == "## main"
    (repo.root / ".git" / lock).unlink()
    assert move()


def test_it_waits_for_a_rebase_of_main(repo, move):
    repo.git("-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD")
    with pytest.raises(moves.Blocked, match="rebase of main"):
        move()


@pytest.mark.parametrize("branch", ["main", "work"])
def test_it_refuses_once_a_branch_has_moved(repo, move, branch):
    repo.git("switch", "-q", "--detach")
    repo.branch(branch, {"other": "x"})
    main = repo.tip()
    assert not move()
    assert repo.tip() == main


def test_it_never_rewinds(repo, move):
    assert move()
    with pytest.raises(ParleyError, match="drop commits"):
        moves.move(repo.root, move.state, "main", move.new, move.old, {})


def test_a_kill_inside_the_swap_is_taken_back_around_later_edits(repo, move):
    locks = ".git/HEAD.lock .git/refs/heads/main.lock"
    move.killed(f"touch -t 202001010000 {locks}; : > deps")
    write(repo, "new/file")
    moves.recover(repo.root, move.state)
    assert status(repo) == "## main\n?? new/"
    assert not (repo.root / "deps").exists()
    (repo.root / "new/file").unlink()
    assert move()
    assert status(repo) == "## main"


def test_a_kill_after_the_swap_leaves_no_reverse_staged(repo, move):
    move.killed(f'{shutil.which("git")} "$@"')
    assert (repo.tip(), status(repo)) == (move.new, "## main")
    moves.recover(repo.root, move.state)
    repo.commit({"next": "x"})
    assert repo.files() >= set(INCOMING)


def test_taking_back_swaps_files_and_directories_and_follows_no_link(repo, move):
    repo.commit({"deps/library": "old\n", "real/file": ""})
    (repo.root / "new").symlink_to("real")
    repo.git("add", "new")
    repo.git("commit", "-q", "-m", "Link")
    move.old, move.tip = repo.tip(), repo.branch("work", INCOMING)
    move.new = merges.merge(repo.root, move.old, move.tip, "Merge\n")
    move.killed("cp .git/state/moving.json .git/again")
    for _ in range(2):  # The second time, there is nothing to take back.
        shutil.copy(repo.root / ".git/again", move.state / "moving.json")
        moves.recover(repo.root, move.state)
        assert status(repo) == "## main"
    assert move()
    assert status(repo) == "## main"
