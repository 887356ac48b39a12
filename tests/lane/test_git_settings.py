"""The lane under settings that change what git prints or does, and under other versions."""

import pytest

from tests.lane.commands import deliveries, land, mail, ready

UNUSUAL = """\
[color]
ui = always
[column]
ui = always
[core]
autocrlf = true
quotePath = false
abbrev = 4
commentChar = ";"
[diff]
noprefix = true
renames = copies
external = false
ignoreSubmodules = all
[fetch]
prune = true
pruneTags = true
[i18n]
commitEncoding = ISO-8859-1
logOutputEncoding = UTF-16
[log]
showSignature = true
[merge]
conflictStyle = zdiff3
ff = only
[push]
default = nothing
followTags = true
[status]
branch = true
short = true
[trailer]
separators = "=:"
ifMissing = doNothing
[worktree]
useRelativePaths = true
"""


@pytest.fixture
def unusual(repo):
    repo.commit({".gitattributes": "*.sh eol=lf\n"})
    (repo.world.home / ".gitconfig").write_text(UNUSUAL)
    return repo


@pytest.mark.slow
def test_landing_and_going_back_under_unusual_settings(unusual):
    repo = unusual
    repo.git("push", "-q", "origin", f"{repo.branch('theirs')}:refs/heads/main")
    repo.git("tag", "only-here")
    ready(repo, "café", {"shared.txt": "first\n", "née": "a\n"})
    ready(repo, "second", {"shared.txt": "second\n"})
    ready(repo, "bare", message="No trailer")
    states = {name: each["state"] for name, each in land(repo, code=3).items()}
    assert states == {"café": "landed", "second": "rewoken", "bare": "rewoken"}
    assert "+++ b/shared.txt" in mail(repo, "worker")[0]
    assert (repo.root / "née").read_bytes() == b"a\r\n"
    assert repo.git("status", "--porcelain") == "" and repo.remote_tip() == repo.tip()
    assert "Merge branch 'café'" in repo.git("log", "--encoding=UTF-8", "--no-color", "-1")
    assert repo.git("tag", "--no-column") == "only-here"
    assert repo.git("tag", cwd=repo.remote) == ""


def test_the_hooks_and_the_audit_under_unusual_settings(unusual):
    repo = unusual
    repo.lane("init", "--hook")
    repo.lane("guard", "install")
    repo.commit({"direct": ""}, "Hooked")
    assert "\nProvenance: main" in repo.git("cat-file", "commit", "main")
    repo.git("commit", "--allow-empty", "--no-verify", "-m", "Bare", check=False)
    newest = repo.lane("audit", "--json").json[0]["commits"][0]
    assert (newest["subject"], newest["lacks"]) == ("Hooked", ["landing"])


def test_a_global_configuration_named_by_a_variable_counts_everywhere(repo):
    home = repo.world.home
    (home / "hooks").mkdir()
    (home / "hooks/pre-push").write_text("#!/bin/sh\ntouch uploaded\n")
    (home / "hooks/pre-push").chmod(0o755)
    (home / "elsewhere").write_text(f"[core]\nhooksPath = {home}/hooks\neol = crlf\n")
    ready(repo, "work", {".gitattributes": "notes text\n", "notes": "a\n"})
    repo.lane("land", env={"GIT_CONFIG_GLOBAL": home / "elsewhere"})
    assert (repo.root / "uploaded").exists()
    assert (repo.root / "notes").read_bytes() == b"a\r\n"


def test_a_checkout_that_keeps_no_modes_is_not_taken_for_uncommitted_work(repo):
    """As on a Windows drive under WSL, where every file is executable."""
    repo.git("config", "core.fileMode", "false")
    (repo.root / "shared.txt").chmod(0o777)
    ready(repo, "work", {"shared.txt": "landed\n"})
    assert land(repo)["work"]["state"] == "landed"
    assert (repo.root / "shared.txt").read_text() == "landed\n"


def test_an_unfinished_revert_holds_the_landing_wherever_refs_are_stored(repo):
    repo.git("refs", "migrate", "--ref-format=reftable", check=False)  # If this git can.
    repo.commit({"second": ""})
    repo.git("revert", "--no-commit", "HEAD")
    ready(repo, "work")
    land(repo, code=1)
    assert "A revert is under way" in deliveries(repo)["work"]["held"]


@pytest.mark.parametrize("command", ["land", "audit"])
def test_a_git_that_cannot_merge_without_a_checkout_is_refused(repo, command):
    old = repo.world.home / "bin/git"
    old.parent.mkdir()
    path = repo.world.env["PATH"]
    old.write_text(
        '#!/bin/sh\ncase "$*" in *" version") echo git version 2.37.3; exit;; esac\n'
        f'PATH={path} exec git "$@"\n'
    )
    old.chmod(0o755)
    assert (
        "git 2.38 or later" in repo.refusal(command, env={"PATH": f"{old.parent}:{path}"})["error"]
    )
