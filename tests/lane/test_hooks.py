import shlex
import shutil
import subprocess

import pytest

from tests.lane.sample import TRAILER


def own_hook(repo, name, text):
    path = repo.root / ".git/hooks" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_the_trailer_is_added_once_and_an_empty_message_still_aborts(repo):
    own_hook(repo, "commit-msg", '! grep -q forbidden "$1"')
    repo.lane("init", "--hook")
    repo.git("switch", "-qc", "work")
    for message, trailer in [("A\n\n---\nB", "Provenance: work"), (f"A\n\n{TRAILER}", TRAILER)]:
        repo.git("commit", "--allow-empty", "-m", message)
        assert repo.git("log", "-1", "--format=%(trailers)") == trailer
    tip = repo.tip("work")
    for message in ("", "forbidden"):
        repo.git("commit", "--allow-empty", "-m", message, check=False)
        assert repo.tip("work") == tip


def test_the_guard_blocks_every_move_but_a_direct_commit_and_the_lane(repo):
    repo.commit({"second": ""})
    tip, main = repo.deliver("work"), repo.tip()
    repo.lane("guard", "install")
    repo.git("gc", "-q")
    assert not (repo.root / ".git/refs/heads/main").exists()
    for move in (
        "commit --allow-empty --no-verify -m Bare",
        "merge --ff-only work",
        "merge --no-ff -m Merge work",
        "reset --hard HEAD^",
        f"commit --amend -m Other --trailer={TRAILER.replace(' ', '')}",
        "update-ref refs/heads/main work",
        "update-ref -d refs/heads/main",
        f"update-ref -d refs/heads/main {main}",
    ):
        repo.git(*move.split(), check=False)
        assert repo.tip() == main, move
        repo.git("reset", "-q", "--hard")
    repo.commit({"direct": ""})
    repo.lane("land")
    assert {"direct", "work"} <= repo.files() and repo.git("rev-parse", "main^2") == tip


def refuses(repo, push, cwd=None):
    before = repo.remote_tip()
    command = ["git", "push", *shlex.split(push)]
    done = subprocess.run(command, cwd=cwd or repo.root, env=repo.world.env, capture_output=True)
    return b"Only the lane moves" in done.stderr and done.returncode and repo.remote_tip() == before


def linked(repo, name="work"):
    path = repo.world.home / "trees" / name
    repo.git("worktree", "add", "-q", "-b", name, path)
    return path


def are_on(repo, tree):
    """Whether a commit in a linked worktree gets its trailer, and cannot then reach main."""
    main = repo.tip()
    repo.git("commit", "--allow-empty", "-m", "Bare", cwd=tree)
    repo.git("update-ref", "refs/heads/main", "HEAD", cwd=tree, check=False)
    trailer = repo.git("log", "-1", "--format=%(trailers)", cwd=tree)
    return trailer and repo.tip() == main and refuses(repo, "origin HEAD:main", tree)


def install_both(repo):
    repo.lane("init", "--hook")
    repo.lane("guard", "install")


def lapses(repo):
    return repo.lane("audit", "--json").json[0]["hooks"]


def test_no_spelling_of_a_push_moves_main(repo):
    tree, remote = linked(repo), repo.remote
    repo.commit({"work": ""}, cwd=tree)
    repo.lane("guard", "install")
    repo.git("remote", "add", "again", f"file://{remote}/")
    repo.git("config", f"url.{remote}.insteadOf", "short:cut")
    for push in (
        "origin HEAD:main",
        "origin +work:refs/heads/main work",
        "origin 'HEAD@{0 seconds ago}:heads/main'",
        "origin --delete main",
        "again HEAD:main --force",
        "short:cut HEAD:main",
        "../../remote HEAD:main",
    ):
        assert refuses(repo, push, tree), push
    repo.git("push", "origin", "work", "work:main-2", cwd=tree)
    repo.git("init", "--bare", fork := repo.world.home / "fork/remote.git")
    repo.git("push", fork, "HEAD:refs/heads/main", cwd=tree)

    repo.commit({"direct": ""})
    repo.git("push", "origin", "main")
    repo.git("update-ref", "refs/heads/main", "work", cwd=remote)
    assert refuses(repo, "--force origin main")


def test_a_hosted_remote_is_known_under_each_address(repo):
    repo.git("remote", "set-url", "origin", "git@forge.invalid:team/shop.git")
    repo.lane("guard", "install")
    update = f"HEAD {repo.branch('work')} refs/heads/main {repo.tip()}\n".encode()
    for url, code in [
        ("https://me:secret@forge.invalid:3000/Team/shop/", 1),
        ("ssh://git@alias:22/team/shop.git", 1),
        ("git@forge.invalid:me/shop.git", 0),
    ]:
        hook = [repo.root / ".git/hooks/pre-push", url, url]
        done = subprocess.run(hook, cwd=repo.root, env=repo.world.env, input=update)
        assert done.returncode == code, url


def test_with_pull_requests_main_only_follows_the_remote(repo):
    repo.lane("guard", "install")
    repo.set_policy(publish="pull-request")
    assert "another policy" in lapses(repo)[0]["problem"]
    repo.lane("guard", "install")
    assert refuses(repo, "origin main")
    tip = repo.branch("work")
    repo.git("push", "origin", "work")
    repo.git("update-ref", "refs/heads/main", tip, cwd=repo.remote)
    repo.git("pull", "--ff-only", "origin", "main")
    assert repo.tip() == tip


@pytest.mark.parametrize(
    "place",
    [
        ".git/hooks",
        "tools/hooks",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("global", "link")),
    ],
)
def test_earlier_hooks_get_the_same_call_and_are_put_back(repo, place):
    home = repo.world.home
    folder = home / "shared/hooks" if place in ("global", "link") else repo.root / place
    if place == "link":
        shutil.rmtree(repo.root / ".git/hooks", ignore_errors=True)
        (repo.root / ".git/hooks").symlink_to(folder)
    elif place == "global":
        repo.git("config", "--global", "core.hooksPath", "~/shared/hooks")
    elif place == "tools/hooks":
        repo.git("config", "core.hooksPath", place)
    own_hook(repo, folder / "pre-push", '. "$(dirname "$0")/lib"')
    (folder / "lib").write_text(
        '{ basename "$0"; cd -P "$(dirname "$0")/../.."; pwd; echo "$@"; cat; } >> "$HOME/seen"\n'
        'exit "$(cat "$HOME/status")"\n'
    )
    (folder / "post-commit").symlink_to("pre-push")
    repo.branch("side")

    def calls():
        (home / "status").write_text("7")
        repo.git("push", "origin", "side", check=False)
        (home / "status").write_text("0")
        repo.git("push", "origin", "main")  # Nothing to push, so no input.
        repo.git("commit", "--allow-empty", "-m", f"A\n\n{TRAILER}")
        repo.git("push", "--no-verify", "origin", "main")
        assert not repo.git("ls-remote", "origin", "side")
        seen = (home / "seen").read_text()
        (home / "seen").unlink()
        return seen

    def files():
        return sorted(folder.iterdir()), sorted((repo.root / ".git").glob("*parley-re*"))

    expected, before, settings = calls(), files(), repo.git("config", "--list")
    install_both(repo)
    assert calls() == expected and "post-commit" in expected
    assert are_on(repo, linked(repo)) and not lapses(repo)
    assert place == ".git/hooks" or sorted(folder.iterdir()) == before[0]
    repo.lane("guard", "remove")
    repo.lane("init", "--no-hook")
    assert "not installed" in repo.lane("guard", "remove").out
    assert (files(), repo.git("config", "--list")) == (before, settings)


@pytest.mark.slow
def test_a_hook_that_is_off_is_reported_and_the_command_mends_it(repo):
    tree, hook = linked(repo), repo.root / ".git/hooks/pre-push"
    repo.git("config", "extensions.worktreeConfig", "true")
    own_hook(repo, "pre-push", "true")
    install_both(repo)
    for mishap, cause in [
        (hook.unlink, "was removed"),
        (lambda: hook.chmod(0o644), "not executable"),
        (lambda: own_hook(repo, "pre-push", "touch $HOME/newer"), "was replaced"),
        (lambda: repo.git("config", "core.hooksPath", ".githooks"), "sends git to .githooks"),
        (lambda: repo.git("config", "--worktree", "core.hooksPath", "own", cwd=tree), "to own"),
    ]:
        mishap()
        lapse = lapses(repo)[0]
        assert cause in lapse["problem"]
        if cause == "was removed":
            for command in (["lane", "status"], ["lane", "audit"], ["doctor"]):
                said = repo.world.run(*command, cwd=repo.root, code=None).out
                assert lapse["problem"] in said and lapse["fix"] in said, command
        repo.lane(*lapse["fix"].split()[2:])
        assert not lapses(repo) and are_on(repo, tree), cause
    repo.git("config", "core.hooksPath", ".husky/_")
    assert not lapses(repo)
    repo.deliver("ready")
    repo.lane("land")
    assert repo.remote_tip() == repo.tip() and "ready" in repo.files()


@pytest.mark.slow
def test_a_moved_repository_runs_its_own_hooks_and_says_that_ours_are_off(repo):
    repo.git("config", "core.hooksPath", "mine")
    own_hook(repo, repo.root / "mine/post-commit", "touch ran")
    repo.lane("guard", "install")
    repo.root = repo.root.rename(repo.root.with_name("moved [1]"))
    repo.commit({"a": ""})
    assert (repo.root / "ran").exists() and lapses(repo)
    install_both(repo)
    assert are_on(repo, linked(repo)) and not lapses(repo)


@pytest.mark.slow
def test_the_first_releases_guard_is_upgraded_and_the_line_it_advised_keeps_working(repo):
    mark = "# Written by `parley lane`, which replaces or removes this file as a whole."
    values = 'main=refs/heads/main trailer=Provenance kept="$0.before-parley"'
    own_hook(repo, "reference-transaction", f"{mark}\n{values}")
    advised = '"$(git rev-parse --git-common-dir)/hooks/reference-transaction" "$@"'
    own_hook(repo, repo.world.home / "hooks/reference-transaction", advised)
    repo.git("config", "core.hooksPath", repo.world.home / "hooks")
    assert "earlier Parley" in lapses(repo)[0]["problem"]
    install_both(repo)
    assert are_on(repo, linked(repo))
    repo.lane("guard", "remove")
    repo.git("merge", "--ff-only", "work")
    assert not lapses(repo)
