"""The tools with which a sandboxed member commits, submits and reviews."""

import os
import shutil
import subprocess

import pytest

from parley_client.harnesses.configuring import MCP_TOOLS
from parley_client.team.record import Member
from tests.bridges.test_mcp_tools import Client
from tests.lane.sample import Repository
from tests.repo.shortcuts import commit_files
from tests.support import WINDOWS
from tests.team.members import Crew, save_team

pytestmark = pytest.mark.skipif(WINDOWS, reason="The lane needs POSIX.")


@pytest.fixture
def repo(world):
    return Repository(world)


@pytest.mark.slow
def test_work_is_committed_sent_back_mended_and_landed(repo):
    repo.commit({"old/gone.txt": "gone\n", "becomes-folder": "file\n", ".gitignore": "*.log\n"})
    repo.set_policy(strategy="squash")
    crew = Crew(repo)
    listed = crew.client.call("tools/list", {})["result"]["tools"]
    assert tuple(each["name"] for each in listed) == MCP_TOOLS
    (crew.place / "old/gone.txt").unlink()
    (crew.place / "link").symlink_to("shared.txt")
    crew.write({"shared.txt": "mine\ntwo\n", "a b/-ü\n.sh": "#!/bin/sh\n", "x.log": "ignored"})
    assert crew.refusal("submit").endswith("Call lane_commit first.")
    made = crew.commit({"long.txt": "é line\n" * 1000, ".DS_Store": ""}, "Fix: it\r\n\r\nWhy.")
    assert repo.git("log", "-1", "--format=%B", "api") == "Fix: it\n\nWhy.\n\nProvenance: api"
    assert crew.status() == "?? .DS_Store"
    assert "nothing to commit" in crew.use("commit", message="Again")["next"]
    assert crew.use("submit", brief="Do it.", scope="a b")["waitsFor"] == "a review"

    first = crew.use("show", "lead", branch="api")
    assert "Do it." in first["text"] and "OUTSIDE its scope" in first["text"]
    rest = crew.use("show", "lead", branch="api", offset=len(first["text"]))
    assert (first["text"] + rest["text"]).count("+é line\n") == 1000
    verdict = {"branch": "api", "tip": made["tip"], "verdict": "approve"}
    assert crew.refusal("review", **verdict).startswith("own_review")
    assert crew.refusal("review", "lead", **verdict | {"tip": "0" * 12}).startswith("tip_moved")
    assert crew.use("review", "lead", **verdict)["waitsFor"] == "the lane"

    repo.git("rm", "-q", "becomes-folder")
    repo.commit({"shared.txt": "theirs\ntwo\n", "becomes-folder/in": "in\n", "x.log": "tracked"})
    repo.lane("land", code=3)
    assert "would replace x.log" in crew.refusal("update")
    (crew.place / "x.log").unlink()
    assert crew.use("update")["conflicts"] == ["shared.txt"]
    assert "remain in shared.txt" in crew.refusal("commit", message="Merge")
    assert crew.commit({"shared.txt": "both\ntwo\n"}, "Merge")["changed"] == "shared.txt"
    assert repo.git("rev-parse", "api^2") == repo.tip()
    tip = crew.use("submit")["tip"]
    repo.commit({"later.txt": "later\n"})
    assert "is in the lane's queue" in crew.refusal("update")
    crew.use("review", "lead", **verdict | {"tip": tip})
    repo.lane("land")
    assert repo.git("show", "main:shared.txt") == "both\ntwo"
    assert {"link", "x.log", "becomes-folder/in"} < repo.files()
    assert "old/gone.txt" not in repo.files()
    assert repo.git("ls-tree", "-r", "main", "a b").startswith("100755")
    assert [each["state"] for each in crew.use("show")["deliveries"]] == ["landed"]
    assert crew.use("update")["tip"] == repo.tip()[:12]
    assert (crew.place / "later.txt").exists() and crew.status() == "?? .DS_Store"
    crew.commit({"given-up.txt": "no good\n"})
    crew.use("submit")
    repo.lane("respin", "api", "--why", "Start again.")
    assert crew.use("update")["tip"] == repo.tip()[:12]
    assert not (crew.place / "given-up.txt").exists()


def test_no_review_is_spent_on_a_tip_that_cannot_land(repo):
    crew = Crew(repo)
    crew.commit({"shared.txt": "mine\ntwo\n"})
    repo.commit({"shared.txt": "theirs\ntwo\n"})
    assert "conflicts in shared.txt. Call lane_update" in crew.refusal("submit")
    assert crew.use("show", "lead")["deliveries"] == []
    crew.use("update")
    crew.commit({"shared.txt": "both\ntwo\n"})
    repo.commit({"other.txt": "Main moves, with no conflict.\n"})
    tip = crew.use("submit")["tip"]
    crew.commit({"more.txt": "more\n"})
    told = crew.refusal("review", "lead", branch="api", tip=tip, verdict="approve")
    assert told.endswith(f"{tip}. api must submit it again.")


def test_a_link_that_appears_after_gits_look_is_not_followed(tmp_path):
    from parley_client.team.errands import files

    ours, theirs, outside = (tmp_path / name for name in ("ours", "theirs", "outside"))
    for folder in (ours / "in", theirs, outside):
        folder.mkdir(parents=True)
    for file in (ours / "in/f", ours / "hard", outside / "f"):
        file.write_text(file.parent.name)
    (theirs / "in").symlink_to(outside)
    os.link(outside / "f", theirs / "hard")
    assert not files.copy(theirs, ours, "in/f") and files.copy(ours, theirs, "hard")
    for change in (lambda: files.copy(ours, theirs, "in/f"), lambda: files.remove(theirs, "in/f")):
        with pytest.raises(OSError):
            change()
    assert (outside / "f").read_text() == "outside"


def test_nothing_that_a_member_can_write_is_run_or_followed(repo, world):
    mark, outside = world.home / "ran", world.home / "outside"
    script = f"#!/bin/sh\necho $0 >> {mark}\n"
    outside.mkdir()
    commit_files(world.home / "library", {"lib.txt": "lib\n"}, "Library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "lib")
    repo.commit({".gitattributes": "*.nb filter=strip\n"})
    path = f"{world.home / 'api/bin'}:.:{world.env['PATH']}"
    crew = Crew(repo, env={"PATH": path})
    repo.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", cwd=crew.place)
    (repo.root / "run").write_text(script)
    (repo.root / "run").chmod(0o755)
    for key in ("core.fsmonitor", "diff.any.textconv", "merge.any.driver", "filter.strip.clean"):
        repo.git("config", key, "./run")
    for key in ("filter.other.clean", "filter.other.smudge", "trailer.Provenance.cmd"):
        repo.git("config", key, repo.root / "run")
    repo.git("config", "core.hooksPath", ".husky")
    hooks = (
        "pre-commit",
        "commit-msg",
        "post-commit",
        "post-index-change",
        "reference-transaction",
    )
    crew.write(dict.fromkeys(["run", "git", "bin/git", *(f".husky/{h}" for h in hooks)], script))
    # Repositories of the member's own: behind its `.git` file, nested, and behind a submodule's.
    for name in ("nested", "fake"):
        commit_files(crew.place / name, {"f": "f", ".gitattributes": "* filter=own"}, "Own")
        with (crew.place / name / ".git/config").open("a") as config:
            config.write(f"[filter 'own']\nclean = {crew.place}/run\n".replace("'", '"'))
            config.write(f"[core]\nfsmonitor = {crew.place}/run\n")
    fake = f"gitdir: {crew.place}/fake/.git\n"
    crew.write({".git": fake, "lib/.git": fake, "lib/lib.txt": "edited\n", "nested/f": "edited"})
    (crew.place / "out").symlink_to(outside)
    before = repo.tip(), (repo.root / ".git/config").read_text()

    crew.write({"a.nb": "notebook"})
    assert "cannot be a script of the tree" in crew.refusal("commit", message="Work")
    (crew.place / "a.nb").unlink()
    crew.write({".gitattributes": "*.txt filter=other\n", "shared.txt": "mine\n"})
    assert crew.refusal("commit", message="Work").startswith("filter_refused")
    told = crew.commit({".gitattributes": "*.txt diff=any merge=any\n"})["next"]
    assert all(f"{each} (" in told for each in ("nested/", "lib", "out"))
    assert "run" in repo.files("api") and not {"out", "nested"} & repo.files("api")
    crew.use("submit")
    assert "+mine" in crew.use("show", "lead", branch="api")["text"]
    assert (repo.tip(), (repo.root / ".git/config").read_text()) == before

    repo.branch("ahead", {"out/planted": "x", "shared.txt": "theirs\n"})
    repo.git("-c", "core.hooksPath=/none", "update-ref", "refs/heads/main", "ahead")
    assert "would replace out," in crew.refusal("update")
    (crew.place / "out").unlink()
    assert crew.use("update")["conflicts"] == ["shared.txt"]
    assert not mark.exists() and not os.listdir(outside)

    (repo.root / ".git/worktrees/api/HEAD").write_text("ref: refs/heads/main\n")
    assert crew.refusal("commit", message="On main").startswith("wrong_branch")
    assert crew.refusal("commit", "lead", message="On main").startswith("no_worktree")
    (repo.root / "settings").write_text("[alias]\nst = status\n")
    repo.git("config", "include.path", "../settings")
    assert "which a member can edit" in crew.refusal("show")
    (repo.root / ".git/commondir").write_text(f"{crew.place}/fake/.git\n")
    assert "redirects git's settings" in crew.refusal("show")


def test_only_the_teams_record_says_who_calls(repo, world):
    plain = Client(world)
    assert not [
        t for t in plain.call("tools/list", {})["result"]["tools"] if t["name"].startswith("lane_")
    ]
    crew = Crew(repo, lane=False)
    stranger = "01a2af19-4c4e-7fb0-a33b-c39613a852ef"
    crew.client.use("join", meta={"threadId": stranger}, channel="shop", role="api", force=True)
    assert crew.refusal("commit", stranger, message="Mine").startswith("not_a_member")
    assert crew.refusal("submit").startswith("no_policy")
    member = Member("api", "opencode", worktree=True, directory=str(crew.place), branch="api")
    save_team(world, repo.root, [member], lane=False)
    named = {"PARLEY_MEMBER": "shop/api"}
    assert Client(world, env=named).use("lane_update", failed=True).startswith("not_a_member")
    member.directory = str(world.home)  # Where the server starts.
    save_team(world, repo.root, [member])
    assert Client(world, env=named).use("lane_show") == {"deliveries": []}


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("git-lfs", "git-crypt"))), reason="needs both")
def test_lfs_git_crypt_and_signing_work_as_the_users_do(repo, world):
    key = world.home / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
    repo.git("lfs", "install", "--local")
    repo.git("crypt", "init")
    rules = "*.bin filter=lfs -text\n*.key filter=git-crypt diff=git-crypt\n"
    repo.commit({".gitattributes": rules})
    crew = Crew(repo)
    (repo.root / ".git/worktrees/api/git-crypt").symlink_to(repo.root / ".git/git-crypt")
    for setting in (("gpg.format", "ssh"), ("user.signingKey", key), ("commit.gpgSign", "true")):
        repo.git("config", *setting)

    def stored(path):
        command = ["git", "cat-file", "blob", f"api:{path}"]
        return subprocess.run(command, cwd=repo.root, env=world.env, capture_output=True).stdout

    crew.commit({"a.bin": "large", "a.key": "secret"})
    assert crew.status() == "" and "SSH SIGNATURE" in repo.git("cat-file", "commit", "api")
    repo.commit({"theirs.bin": "theirs, large", "theirs.key": "theirs, secret"})
    crew.use("update")
    assert (crew.place / "theirs.bin").read_text() == "theirs, large"
    assert (crew.place / "theirs.key").read_text() == "theirs, secret"
    # No file is left for git to filter again, which it could not do inside a sandbox.
    assert repo.git("diff-files", "--name-only", cwd=crew.place) == ""
    crew.commit({".gitattributes": "*.psd filter=lfs\n", "b.psd": "new", "b.key": "secret"})
    assert all(stored(each).startswith(b"version https://git-lfs") for each in ("a.bin", "b.psd"))
    assert all(stored(each).startswith(b"\0GITCRYPT") for each in ("a.key", "b.key"))
    repo.git("config", "--remove-section", "filter.git-crypt")
    crew.write({"c.key": "secret"})
    assert "git-crypt unlock" in crew.refusal("commit", message="Locked")
