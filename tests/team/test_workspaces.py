"""Members' worktrees: what is refused, made, kept and removed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from parley_client import process_table
from parley_client.errors import ParleyError
from parley_client.team import workspaces
from parley_client.team.record import Member, Team
from tests.lane.sample import Repository
from tests.repo.shortcuts import commit_files
from tests.support import WINDOWS, until

pytestmark = pytest.mark.skipif(WINDOWS, reason="A team needs POSIX.")


@pytest.fixture
def repo(world, monkeypatch):
    monkeypatch.setattr(os, "environ", world.env)
    return Repository(world)


def team_of(root, *roles):
    team = Team("shop", str(root), [])
    for role in roles:
        directory, branch = workspaces.place_of(team, role)
        team.members.append(Member(role, "pi", worktree=True, directory=directory, branch=branch))
    return team


def up(team, known=()):
    workspaces.check(team, team.members, known)
    team.setup = workspaces.commands(team, team.members)
    workspaces.ensure(team, team.members, lambda text: None)
    return [Path(each.directory) for each in team.members]


def down(team):
    return [workspaces.remove(team, each) for each in team.members]


def test_work_outlasts_up_and_down_until_it_has_landed(repo):
    team = team_of(repo.root, "api", "ui")
    repo.git("switch", "-qc", "elsewhere")
    repo.commit({"mine": ""})
    repo.git("branch", "parley/SHOP")
    with pytest.raises(ParleyError, match="cannot have beside parley/SHOP"):
        up(team)
    repo.git("branch", "-m", "parley/SHOP", "parley/shop/ui")
    with pytest.raises(ParleyError, match="exists already, with 1 commit"):
        up(team)
    repo.git("switch", "-qC", "parley/shop/ui", "main")
    with pytest.raises(ParleyError, match="is checked out in"):
        up(team)
    repo.git("switch", "-q", "main")
    assert not Path(team.members[0].directory).parent.exists()

    api, ui = up(team)
    assert repo.git("status", "-sb", cwd=api) == "## parley/shop/api"
    assert repo.git("rev-parse", "--git-common-dir", cwd=api) == str(repo.root / ".git")
    repo.commit({"a": "1\n"}, cwd=api)
    repo.commit({"b": "2\n"}, cwd=api)
    (api / ".DS_Store").touch()
    (ui / "shared.txt").unlink()
    assert down(team) == ["2 commits that have not landed", "uncommitted changes to shared.txt"]
    with pytest.raises(ParleyError, match="left from an earlier team"):
        up(team)
    shutil.rmtree(api)
    assert down(team)[0] == "2 commits that have not landed, on parley/shop/api"
    up(team, known=["api", "ui"])
    assert (api / "b").exists()
    assert not (ui / "shared.txt").exists()

    repo.git("checkout", "-q", "--detach", cwd=ui)
    repo.git("commit", "-qam", "On no branch", cwd=ui)
    repo.git("merge", "-q", "--squash", "parley/shop/api")
    repo.git("commit", "-qm", "Squashed")
    assert down(team) == ["", "1 commit that has not landed"]
    assert (api.exists(), ui.exists()) == (False, True)
    assert repo.git("for-each-ref", "refs/parley", "refs/heads/parley/shop/api") == ""

    repo.git("switch", "-q", "parley/shop/ui", cwd=ui)
    moved = repo.root.rename(repo.root.with_name("moved"))
    assert "lost its repository" in down(team)[1]
    with pytest.raises(ParleyError, match="git worktree repair && git -C"):
        up(team_of(moved, "ui"))
    moved.rename(repo.root)

    shutil.rmtree(repo.root / ".git/worktrees")  # As after a new clone.
    assert "no longer knows" in down(team)[1]
    with pytest.raises(ParleyError, match="Move them away"):
        up(team, known=["ui"])


@pytest.mark.slow
def test_set_up_survives_a_kill_and_submodules_keep_their_work(repo):
    home = repo.world.home
    commit_files(home / "library", {"lib.txt": "1\n"}, "Start")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", home / "library", "lib")
    repo.commit({".gitignore": ".env\n", "set-up": '. "$HOME/step"; cp .env made\n'})
    (repo.root / ".env").write_text("A=1\n")
    (repo.root / "parley.toml").write_text('[worktree]\nsetup = ["sh set-up"]\ncopy = [".env"]\n')
    team = team_of(repo.root, "api")
    with pytest.raises(ParleyError, match="changed since they were shown"):
        workspaces.ensure(team, team.members, print)

    (home / "step").write_text('echo $$ > "$HOME/new"; mv "$HOME/new" "$HOME/pid"; exec sleep 600')
    script = f"from {__name__} import *; up(team_of({str(repo.root)!r}, 'api'))"
    with subprocess.Popen([sys.executable, "-c", script], env=repo.world.env) as killed:
        until((home / "pid").exists, "the set-up")
        killed.kill()
    left = psutil.Process(int((home / "pid").read_text()))
    (home / "step").write_text("echo No network.; exit 3")
    with pytest.raises(ParleyError, match=r"(?s)exited with 3.*No network"):
        up(team, known=["api"])
    assert not process_table.is_alive(left)

    (home / "step").write_text("")
    (api,) = up(team, known=["api"])
    assert workspaces.commands(team, team.members) == []
    assert (api / "made").read_text() == "A=1\n"
    (api / "lib/lib.txt").write_text("2\n")
    assert down(team) == ["uncommitted changes to lib/lib.txt"]
    repo.git("stash", "-q", cwd=api / "lib")
    assert down(team) == ["unpushed commits in the submodule lib"]
    repo.git("stash", "pop", "-q", cwd=api / "lib")
    repo.git("-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qam", "Two", cwd=api / "lib")
    assert down(team) == ["unpushed commits in the submodule lib"]
    repo.git("push", "-q", "origin", "HEAD:refs/heads/two", cwd=api / "lib")
    assert down(team) == [""]
    assert not api.parent.exists()
    assert repo.git("for-each-ref", "refs/parley") == ""


def test_looking_for_work_runs_nothing_of_a_members_and_misses_none(repo):
    home, mark = repo.world.home, repo.world.home / "ran"
    commit_files(home / "library", {"lib.txt": "1\n"}, "Start")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", home / "library", "lib")
    repo.commit({".gitignore": "tool\n", ".gitattributes": "*.nb filter=strip\n", "a.nb": "1\n"})
    repo.git("config", "filter.strip.clean", "sh tool")
    repo.git("config", "filter.strip.smudge", "tr 1 2")
    team = team_of(repo.root, "api", "ui")
    api, ui = up(team)
    for place in (api, ui):
        (place / "tool").write_text(f"touch {mark}; cat\n")
    (api / "a.nb").write_text("3\n")
    assert down(team) == ["uncommitted changes to a.nb", ""]

    # Its own repository, which fetches what it lacks by running a command.
    commit_files(home / "fake", {"f": "f"}, "Own")
    settings = {"remote.o.promisor": "true", "remote.o.url": "/", "remote.o.uploadpack": "sh tool"}
    for setting in settings.items():
        repo.git("config", *setting, cwd=home / "fake")
    tree = repo.git("rev-parse", "HEAD^{tree}", cwd=home / "fake")
    (home / "fake/.git/objects" / tree[:2] / tree[2:]).unlink()
    shutil.copy(api / "tool", api / "lib")
    (api / "lib/.git").write_text(f"gitdir: {home}/fake/.git\n")
    assert "files in lib, which" in down(team)[0]
    (api / "lib/.git").unlink()
    assert "files in lib, which" in down(team)[0]
    (api / ".git").write_text(f"gitdir: {home}/fake/.git\n")
    with pytest.raises(ParleyError, match="no longer a worktree"):
        down(team)
    assert not mark.exists()
