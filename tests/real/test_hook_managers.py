"""The lane's hooks beside the real husky, pre-commit, lefthook and Git LFS."""

import json
import shutil
import subprocess

import pytest

from tests.lane.sample import TRAILER, Repository
from tests.lane.test_hooks import are_on, install_both, lapses, linked, own_hook
from tests.real import install

HOOKS = ("pre-commit", "commit-msg", "pre-push")


def note(hook):
    return f"sh -c 'echo {hook} >> $HOME/ran'"


def pre_commit_job(hook):
    job = {"id": hook, "name": hook, "entry": note(hook), "language": "system"}
    return job | {"stages": [hook], "always_run": True}


# The command that installs each, and its files. JSON is YAML too.
MANAGERS = {
    "husky": ("husky", {f".husky/{hook}": note(hook) for hook in HOOKS}),
    "pre-commit": (
        "pre-commit install -t pre-commit -t commit-msg -t pre-push",
        {
            ".pre-commit-config.yaml": json.dumps(
                {"repos": [{"repo": "local", "hooks": [*map(pre_commit_job, HOOKS)]}]}
            )
        },
    ),
    "lefthook": (
        "lefthook install",
        {"lefthook.yml": json.dumps({hook: {"jobs": [{"run": note(hook)}]} for hook in HOOKS})},
    ),
}


@pytest.fixture
def repo(world):
    world.prefer(*(pin.bin for pin in install.HOOK_MANAGERS))
    world.project.rmdir()
    return Repository(world)


def shell(repo, command, cwd=None):
    subprocess.run(command, shell=True, cwd=cwd or repo.root, env=repo.world.env, check=True)


def hooks_that_run(repo, tree):
    """Of the user's, for a commit and the push of its branch."""
    log = repo.world.home / "ran"
    log.write_text("")
    repo.commit({"file": repo.git("rev-parse", "HEAD", cwd=tree)}, cwd=tree)
    repo.git("push", "origin", "HEAD", cwd=tree)
    return log.read_text().split()


@pytest.mark.parametrize("first", ["theirs", "ours"])
@pytest.mark.parametrize("manager", MANAGERS)
def test_both_sets_of_hooks_run_through_installs_and_removal(repo, manager, first):
    command, files = MANAGERS[manager]
    repo.commit(files)
    # Of the three, only pre-commit goes on running a hook that it finds.
    own_hook(repo, "commit-msg", note("by-hand"))
    expected = [*HOOKS]
    if manager == "pre-commit":
        expected.insert(1, "by-hand")
    if first == "theirs":
        shell(repo, command)
    install_both(repo)
    if first == "ours":
        shell(repo, command)
    tree = linked(repo)
    for where in (tree, repo.root, tree):  # As `npm ci` does.
        shell(repo, command, where)
        assert are_on(repo, tree) and not lapses(repo)
        assert hooks_that_run(repo, tree) == expected
    repo.deliver("ready")
    repo.lane("land")
    assert repo.remote_tip() == repo.tip() and "ready" in repo.files()

    repo.lane("guard", "remove")
    repo.lane("init", "--no-hook")
    assert hooks_that_run(repo, tree) == expected
    repo.git("push", "--force", "origin", "HEAD:main", cwd=tree)


def test_husky_adopted_later_is_reported_and_mended(repo):
    install_both(repo)
    command, files = MANAGERS["husky"]
    repo.commit(files)
    shell(repo, command)
    assert [each["hook"] for each in lapses(repo)] == ["guard", "trailer"]
    repo.lane("guard", "install")
    assert are_on(repo, linked(repo)) and not lapses(repo)
    shell(repo, f"git commit --allow-empty -m 'Direct' -m '{TRAILER}' && grep commit-msg ~/ran")


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("first", ["theirs", "ours"])
def test_large_files_are_still_uploaded(repo, first):
    if first == "theirs":
        repo.git("lfs", "install")
    install_both(repo)
    repo.git("lfs", "install", "--skip-repo")
    tree = linked(repo)
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large"}, cwd=tree)
    assert are_on(repo, tree) and not lapses(repo)
    assert not (repo.remote / "lfs/objects").exists()
    repo.git("push", "origin", "work", cwd=tree)
    assert [each.read_text() for each in repo.remote.glob("lfs/objects/*/*/*")] == ["large"]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_large_files_are_uploaded_through_a_relay_without_the_guard(repo):
    repo.git("config", "core.hooksPath", ".githooks")
    repo.lane("init", "--hook")
    repo.git("lfs", "install", "--skip-repo")
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "large"})
    repo.git("push", "origin", "main")
    assert [each.read_text() for each in repo.remote.glob("lfs/objects/*/*/*")] == ["large"]
