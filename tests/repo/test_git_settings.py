import attrs
import pytest

from parley_client import ParleyError
from parley_client.repo.differences import between
from parley_client.repo.git import configuration, git
from parley_client.repo.snapshots import Snapshot

HARMFUL = {
    "branch.x.mergeoptions": "-s mine",
    "core.hookspath": "hooks",
    "gc.recentobjectshook": "true",
    "never.heardof": "1",
    "remote.o.fetch": "+refs/*:refs/*",
    "remote.o.uploadpack": "true",
    "remote.o.url": "ext::true",
    "status.showuntrackedfiles": "no",
    "submodule.s.ignore": "all",
    "submodule.s.update": "!true",
}


def test_everyday_work_with_git_breaks_no_seal(repo, tmp_path):
    inner = repo.inner("sub")
    repo.commit()
    repo.mark()
    repo.git("init", "--bare", tmp_path / "remote")
    repo.git("worktree", "add", "-b", "other", tmp_path / "other")
    repo.git("remote", "add", "origin", tmp_path / "remote")
    repo.git("-C", tmp_path / "other", "push", "-u", "origin", "other")
    for key in ("user.name", "gc.auto", "branch.other.vscode-merge-base"):
        repo.git("config", key, "0")
    inner.git("config", "user.name", "Me")
    repo.write(".git/info/attributes", "")
    assert not repo.since()
    assert repo.work.snapshot(sealed=repo.before).digest == repo.before.digest


def test_any_other_setting_is_named_without_its_secret(repo):
    repo.mark()
    for key, value in (HARMFUL | {"url.https://me:hunter2@host/.insteadof": "hunter2"}).items():
        repo.git("config", key, value)
    keys = [*HARMFUL, "url.https://host/.insteadof"]
    assert repo.since().seal == [f"git config {key}" for key in keys]
    assert "hunter2" not in str(repo.after.to_json())


def test_a_snapshot_that_a_release_stored_still_compares(repo):
    repo.inner("sub")
    repo.commit()
    stored = attrs.asdict(repo.mark().as_released())
    del stored["released"]
    old = Snapshot.from_json(stored)
    assert "git config" in old.seal
    assert not between(repo.root, old, repo.work.snapshot(sealed=old))
    repo.git("config", "alias.x", "status")
    with pytest.raises(ParleyError, match="git config"):
        repo.work.snapshot(sealed=old)


def test_hooks_in_the_configuration_are_off_and_that_changes_no_seal(repo, tmp_path):
    repo.commit()
    repo.git("config", "hook.mine.command", f"touch {tmp_path}/ran; :")
    for event in ("post-checkout", "post-index-change", "reference-transaction"):
        repo.git("config", "--add", "hook.mine.event", event)
    git(repo.root, "worktree", "add", "-b", "other", str(tmp_path / "other"))
    # No other version has both such hooks and no switch for them.
    assert (tmp_path / "ran").exists() == (b" 2.54." in git(repo.root, "version"))
    assert configuration(repo.root).endswith(b"\0apply.whitespace\nnowarn\0")
