from parley_client.repo import differences, patches, worktrees
from parley_client.repo.git import git, line
from parley_client.repo.snapshots import changed_keys

FINDER = b"\0\0\0\1Bud1"
ATTRIBUTES = b"\0\5\x16\7\0\2\0\0"
CLUTTER = {
    ".DS_Store": FINDER,
    "tests/.DS_Store": FINDER,
    "tests/._t.py": ATTRIBUTES,
    "new folder/Thumbs.db": b"\xd0\xcf",
    "desktop.ini": b"[.ShellClassInfo]",
    "._.env": ATTRIBUTES,
    "build/Thumbs.db": b"\xd0\xcf",  # Ignored, and named like a database.
    "build/secrets/.DS_Store": FINDER,
    ".git/hooks/.DS_Store": FINDER,
    "module/.DS_Store": FINDER,
}


def test_clutter_is_no_change_and_no_dirt(repo):
    repo.inner("module")
    repo.commit()
    repo.write("build/output")
    before = repo.mark()
    for path, content in CLUTTER.items():
        repo.write(path, content)
    for fresh in (False, True):
        assert not repo.since(fresh) and repo.after.digest == before.digest
    assert differences.uncommitted(repo.root, repo.after) == []
    assert differences.work_in(repo.root) == []
    repo.write("module/new")
    assert differences.work_in(repo.root) == ["module"]


def test_so_it_is_on_a_disk_where_every_file_is_executable(repo):
    repo.mark()
    for path in (".DS_Store", "tests/._t.py", "new folder/Thumbs.db"):
        repo.write(path, CLUTTER[path]).chmod(0o777)
    assert not repo.since()


def test_so_it_is_where_a_rule_ignores_it_in_a_new_folder(repo):
    repo.write(".git/info/exclude", ".DS_Store\n")
    repo.mark()
    repo.write("untitled folder/inner/.DS_Store", FINDER)
    assert not repo.since()


def test_a_rule_for_clutter_hides_nothing(repo):
    repo.write(".DS_Store", FINDER)
    repo.mark()
    repo.write(".gitignore", ".DS_Store\n")
    assert repo.since().violations == []


def test_what_only_has_such_a_name_is_a_change(repo):
    repo.write("tracked/desktop.ini")
    repo.commit()
    repo.mark()
    repo.write("tracked/desktop.ini", "edited")
    repo.write("._conftest.py", "import os")
    repo.write("a/.DS_Store/code.py")
    repo.write("b/.DS_Store").chmod(0o755)
    (repo.root / "Thumbs.db").symlink_to("a.txt")
    paths = ["._conftest.py", "Thumbs.db", "a/.DS_Store/code.py", "b/.DS_Store"]
    assert repo.since().paths == [*paths, "tracked/desktop.ini"]


def test_clutter_in_a_snapshot_of_the_release_is_no_change(repo):
    repo.write(".DS_Store", FINDER)
    cache = repo.root.with_name("project-cache")
    repo.mark()
    (cache / "counted").unlink()
    git(repo.root, "add", "--all", index=cache / "index")  # As the release left its index.
    tree = line(git(repo.root, "write-tree", index=cache / "index"))
    assert repo.work.snapshot().tree == tree != repo.before.tree
    assert changed_keys({".git/hooks/.DS_Store": "1", ".git/hooks/pre-push": "2"}, {}) == [
        ".git/hooks/pre-push"
    ]


def test_clutter_does_not_keep_a_file_from_coming_back(repo):
    before = repo.mark().tree
    (repo.root / "a.txt").unlink()
    repo.write("a.txt/inner")
    left = repo.work.snapshot().tree
    repo.write("a.txt/.DS_Store", FINDER)
    patches.restore(repo.work, expected=left, wanted=before)
    assert (repo.root / "a.txt").read_text() == "one\n"


def test_a_folder_with_only_clutter_can_become_a_worktree(repo, tmp_path):
    (tmp_path / "place").mkdir()
    (tmp_path / "place/.DS_Store").write_bytes(FINDER)
    worktrees.create(repo.root, tmp_path / "place", head="HEAD", tree="HEAD")
    assert (tmp_path / "place/a.txt").exists()
