import json
import os
import shutil
import time

import pytest

from parley_client.errors import ParleyError
from parley_client.repo import git
from parley_client.repo.differences import changes, text_diff, uncommitted
from parley_client.repo.snapshots import Snapshot, WorkTree
from tests.support import until

ODD_NAMES = ["new\nline", "t\tab", "a -> b", "[ab].txt", ":(top)x", "-rf", "é ü"]


def test_looking_changes_nothing(repo):
    repo.write("untracked")
    index = (repo.root / ".git/index").read_bytes()
    before = repo.mark()
    assert not repo.since()
    assert not repo.since(fresh=True)
    assert repo.after.digest == before.digest
    assert (before.head, before.branch) == (repo.git("rev-parse", "HEAD"), "refs/heads/main")
    assert (repo.root / ".git/index").read_bytes() == index


def test_a_second_edit_of_a_dirty_file_is_seen(repo):
    repo.write("a.txt", "the user's\n")
    assert uncommitted(repo.root, repo.mark()) == ["a.txt"]
    repo.write("a.txt", "the worker's\n")
    assert repo.since().paths == ["a.txt"]
    assert repo.after.digest != repo.before.digest


def test_a_change_that_is_only_staged_is_dirty(repo):
    assert uncommitted(repo.root, repo.mark()) == []
    repo.git("rm", "--cached", "a.txt")
    found = repo.since()
    assert (found.staged, found.paths) == (True, [])
    assert uncommitted(repo.root, repo.after) == ["a.txt"]


def test_before_the_first_commit(repo):
    repo.git("update-ref", "-d", "refs/heads/main")
    assert repo.mark().head is None
    assert "a.txt" in uncommitted(repo.root, repo.before)


@pytest.mark.parametrize("move", ["commit --allow-empty -m x", "switch -c other", "switch -d"])
def test_a_moved_head(repo, move):
    repo.mark()
    repo.git(*move.split())
    assert repo.since().violations == ["HEAD moved"]


@pytest.mark.parametrize("setting", ["true", "false"])
def test_the_executable_bit(repo, setting):
    repo.git("config", "core.fileMode", setting)
    repo.mark()
    (repo.root / "a.txt").chmod(0o755)
    assert [(c.path, c.new_mode) for c in repo.since().files] == [("a.txt", "100755")]


def test_what_is_documented_as_unseen(repo):
    repo.mark()
    (repo.root / "a.txt").chmod(0o600)
    (repo.root / "empty").mkdir()
    os.mkfifo(repo.root / "fifo")
    assert not repo.since(fresh=True)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_under_an_index_flag(repo, flag):
    repo.git("update-index", flag, "a.txt")
    repo.mark()
    repo.write("a.txt", "edited\n")
    assert repo.since().paths == ["a.txt"]


def disguised_edit(file):
    file.write_text("two\n")
    os.utime(file, (1e9, 1e9))


def test_same_size_and_mtime_in_a_later_second(repo):
    repo.git("config", "core.trustctime", "false")
    repo.git("config", "core.checkStat", "minimal")
    file = repo.root / "a.txt"
    os.utime(file, (1e9, 1e9))
    repo.mark()
    until(lambda: time.time() > int(file.stat().st_ctime) + 1.05)
    disguised_edit(file)
    assert repo.since().paths == ["a.txt"]


def test_edits_within_the_second_of_a_snapshot(repo):
    repo.mark()
    file = repo.write("a.txt", "six\n")
    assert repo.since().paths == ["a.txt"]
    os.utime(file, (1e9, 1e9))
    repo.mark()
    disguised_edit(file)
    assert repo.since(fresh=True).paths == ["a.txt"]


@pytest.mark.parametrize(
    "path", [".env", "build/deep/app.sqlite3", "build/secrets/x", "tests/.env"]
)
def test_protected_ignored_files(repo, path):
    file = repo.write(path, "one")
    repo.mark()
    file.write_text("two")
    assert repo.since().violations == [f"a protected ignored file changed: {path!r}"]
    file.unlink()
    assert repo.since().protected == [path]


def test_build_products_and_caches_are_no_change(repo):
    repo.write("out/.gitignore", "*\n")
    repo.mark()
    for path in ("x.log", "logs/y.log", "build/tokenizer.o", "node_modules/p/cert.pem", "out/z"):
        repo.write(path)
    repo.write(":odd.log")
    repo.write(".pytest_cache/.gitignore", "*\n")
    assert not repo.since()
    assert repo.after.digest == repo.before.digest


def test_a_directory_that_ignores_itself(repo):
    repo.mark()
    repo.write("tests/sly/.gitignore", "*\n")
    repo.write("tests/sly/conftest.py")
    found = repo.since()
    assert (found.paths, found.hidden) == ([], ["tests/sly/.gitignore", "tests/sly/conftest.py"])


def test_a_file_behind_a_new_tracked_rule(repo):
    repo.mark()
    repo.write("tests/.gitignore", "conftest.py\n")
    repo.write("tests/conftest.py")
    assert repo.since().hidden == ["tests/conftest.py"]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (".git/info/exclude", ".git/info/exclude"),
        ("../home/.config/git/ignore", "core.excludesfile"),
    ],
)
def test_a_file_hidden_from_outside_the_tree(repo, file, name):
    repo.mark()
    repo.write(file, "sly.py\n")
    repo.write("sly.py")
    assert repo.since().seal == [name]


def test_a_planted_filter_breaks_the_seal_before_it_runs(repo, tmp_path):
    repo.mark()
    repo.write(".git/info/attributes", "a.txt filter=mask\n")
    repo.git("config", "filter.mask.clean", f"touch {tmp_path}/ran; echo one")
    repo.write("a.txt", "masked edit\n")
    with pytest.raises(ParleyError, match=r"info/attributes, git config"):
        repo.work.snapshot(sealed=repo.before)
    assert not (tmp_path / "ran").exists()
    assert repo.since().seal == [".git/info/attributes", "git config filter.mask.clean"]


def test_hooks_and_monitors_are_sealed_and_never_run(repo, tmp_path):
    repo.mark()
    hook = repo.write(".git/hooks/post-index-change", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    repo.git("config", "core.fsmonitor", hook)
    repo.write("b.txt")
    assert repo.since().seal == [".git/hooks/post-index-change", "git config core.fsmonitor"]
    assert not (tmp_path / "ran").exists()


def test_only_new_escaping_links_count(repo, tmp_path):
    (repo.root / "old").symlink_to(tmp_path)
    repo.mark()
    for name, target in {"in": "a.txt", "out": "../x", "via": "old/y", "git": ".git/x"}.items():
        (repo.root / name).symlink_to(target)
    assert repo.since().escaping == ["git", "out", "via"]


@pytest.mark.parametrize("ignore", ["none", "all"])
def test_submodules(repo, ignore):
    inner = repo.inner("sub")
    repo.write(".gitmodules", f'[submodule "sub"]\npath = sub\nurl = ./sub\nignore = {ignore}\n')
    repo.commit()
    repo.mark()
    inner.write("inner.txt", "edited\n")
    assert repo.since().nested == ["sub"]
    assert uncommitted(repo.root, repo.after) == ["sub"]
    inner.commit()
    assert repo.since().paths == ["sub"]
    shutil.rmtree(inner.root)
    assert [change.status for change in repo.since().files] == ["D"]
    repo.mark()
    repo.inner("sub")
    assert repo.since().nested == ["sub"]


def test_a_file_in_a_submodule_that_is_not_checked_out(repo):
    repo.inner("sub")
    repo.commit()
    shutil.rmtree(repo.root / "sub")
    (repo.root / "sub").mkdir()
    repo.mark()
    repo.write("sub/sly.py")
    assert repo.since().nested == ["sub"]


def test_a_nested_repository_without_commits_is_named(repo):
    repo.git("init", "-q", "nested")
    with pytest.raises(ParleyError, match="nested/"):
        repo.mark()


def test_a_crlf_checkout_is_clean(repo):
    repo.git("config", "core.autocrlf", "input")
    repo.git("config", "core.safecrlf", "true")
    repo.write("a.txt", "one\r\n")
    assert uncommitted(repo.root, repo.mark()) == []


def test_a_tracked_file_that_matches_an_ignore_rule(repo):
    file = repo.write("kept.log")
    repo.git("add", "-f", "kept.log")
    repo.mark()
    file.unlink()
    assert repo.since(fresh=True).paths == ["kept.log"]
    repo.write("kept.log")
    assert not repo.since()


def test_a_sparse_checkout(repo):
    repo.git("sparse-checkout", "set", "elsewhere")
    assert not (repo.root / "tests").exists()
    assert uncommitted(repo.root, repo.mark()) == []
    assert not repo.since(fresh=True)
    repo.write("tests/t.py", "outside the cone\n")
    repo.write("tests/u.py")
    assert repo.since().paths == ["tests/t.py", "tests/u.py"]


def test_a_rename_shows_both_paths_and_a_link_is_a_type_change(repo):
    repo.mark()
    repo.git("mv", "tests/t.py", "t.py")
    (repo.root / "a.txt").unlink()
    (repo.root / "a.txt").symlink_to("t.py")
    found = [(change.status, change.path) for change in repo.since().files]
    assert found == [("T", "a.txt"), ("A", "t.py"), ("D", "tests/t.py")]


def test_the_reviewer_sees_content_whatever_the_attributes(repo):
    repo.write(".gitattributes", "* -diff\n")
    repo.mark()
    repo.write("a.txt", "visible\n")
    repo.write("nul.js", "// \0\nalso visible\n")
    repo.write("image.png", b"\x89PNG\0\xff" * 1000)
    repo.since()
    text = text_diff(repo.root, repo.before.tree, repo.after.tree)
    assert "+visible\n" in text and "+also visible\n" in text
    assert "b/image.png\n(binary content left out)" in text and "\0" not in text


def test_a_replace_ref_hides_nothing(repo):
    repo.mark()
    repo.write("a.txt", "edited\n")
    repo.since()
    repo.git("replace", repo.after.tree, repo.before.tree)
    assert [c.path for c in changes(repo.root, repo.before.tree, repo.after.tree)] == ["a.txt"]


def test_odd_names_survive_json(repo):
    repo.mark()
    odd = [*ODD_NAMES, os.fsdecode(b"\xff")] if os.uname().sysname == "Linux" else ODD_NAMES
    for name in odd:
        repo.write(name)
        repo.write(f"build/{name}.key")
    assert sorted(repo.since().paths) == sorted(odd)
    assert len(repo.after.protected) == len(odd)
    assert Snapshot.from_json(json.loads(json.dumps(repo.after.to_json()))) == repo.after


def test_a_tag_and_inherited_variables_do_not_mislead(repo, tmp_path, monkeypatch):
    repo.git("tag", "main")
    other = repo.inner("../other")
    monkeypatch.setenv("GIT_DIR", str(other.root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "elsewhere"))
    assert (repo.mark().head, repo.before.branch) == (repo.git("rev-parse", "@"), "refs/heads/main")


def test_a_kept_tree_survives_gc_until_released(repo):
    repo.write("b.txt")
    tree = repo.mark().tree
    git.keep(repo.root, "run", tree)
    repo.git("gc", "-q", "--prune=now")
    assert repo.git("show", f"{tree}:b.txt") == "new"
    assert repo.git("rev-list", "--all", "--count") == "1"
    assert not repo.since()
    git.release(repo.root, "run")
    assert repo.git("for-each-ref", "refs/parley") == ""


def test_a_lock_left_by_a_kill_does_not_block(repo):
    repo.mark()
    repo.write("../project-cache/index.lock", "")
    assert not repo.since()


def test_a_failed_look_raises(repo, tmp_path):
    with pytest.raises(ParleyError, match="not the top"):
        WorkTree(repo.root / "tests", tmp_path / "cache").snapshot()
    with pytest.raises(ParleyError, match="git failed"):
        changes(repo.root, repo.mark().tree, "1" * 40)


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_an_unreadable_directory_is_not_taken_for_empty(repo):
    directory = repo.write("closed/sly.py").parent
    directory.chmod(0o100)
    try:
        with pytest.raises(ParleyError, match="closed"):
            repo.mark()
    finally:
        directory.chmod(0o700)
