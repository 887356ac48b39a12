"""A worktree's submodules, filtered files, copies and links, and the keeping of work in it."""

import shutil

import pytest

from parley_client.errors import ParleyError
from parley_client.repo import borrowing, copies, links, worktrees
from parley_client.repo.snapshots import WorkTree


@pytest.fixture
def place(repo, monkeypatch):
    monkeypatch.setenv("HOME", str(repo.root.parent))
    return repo.root.with_name("unit")


def create(repo, place):
    head = repo.git("rev-parse", "HEAD")
    return worktrees.create(repo.root, place, head=head, tree=head)


def test_an_edit_is_kept_unless_its_tree_is_known(repo, place):
    repo.write("a.txt", "dirty")
    baseline = repo.mark()
    options = {"head": baseline.head, "tree": baseline.tree}
    worktrees.create(repo.root, place, **options)
    assert worktrees.create(repo.root, place, **options) == []
    (place / "new").write_text("new")
    shutil.rmtree(place / "tests")
    (place / "tests").symlink_to("elsewhere")
    tree = WorkTree(place, place.with_name("cache")).snapshot().tree
    (place / ".git").unlink()
    [ref] = worktrees.create(repo.root, place, **options)
    assert repo.git("rev-parse", f"{ref}^{{tree}}", f"{ref}^").split() == [tree, baseline.head]
    (place / "new").write_text("other")
    tree = WorkTree(place, place.with_name("other")).snapshot().tree
    assert worktrees.remove(repo.root, place, known=[tree]) == []
    assert not worktrees.own_directory(place).exists()


@pytest.mark.parametrize("fate", ["stays", "is deleted", "gets a branch"])
def test_a_detached_commit_is_kept(repo, place, fate):
    create(repo, place)
    repo.git("-C", place, "commit", "--allow-empty", "-m", "Mine")
    commit = repo.git("-C", place, "rev-parse", "HEAD")
    if fate == "is deleted":
        shutil.rmtree(place)
    elif fate == "gets a branch":
        repo.git("branch", "mine", commit)
    kept = [repo.git("rev-parse", ref) for ref in worktrees.remove(repo.root, place)]
    assert kept == ([] if fate == "gets a branch" else [commit])


def test_keeping_runs_no_filter_that_a_worker_planted(repo, place):
    create(repo, place)
    repo.git("config", "filter.x.clean", f"touch {repo.root}/ran")
    repo.git("config", "filter.x.required", "true")
    (place / ".gitattributes").write_text("* filter=x\n")
    [ref] = worktrees.remove(repo.root, place)
    assert repo.git("show", f"{ref}:.gitattributes") == "* filter=x"
    assert not (repo.root / "ran").exists()


def add_submodule(outer, inner):
    outer.git("submodule", "add", f"./{inner.root.name}")
    outer.commit()


@pytest.mark.slow
def test_nested_submodules_follow_the_tree_and_their_edits_are_kept(repo, place):
    without = repo.git("rev-parse", "HEAD")
    sub = repo.inner("sub")
    deep = sub.inner("deep")
    add_submodule(sub, deep)
    add_submodule(repo, sub)
    repo.git("submodule", "absorbgitdirs")
    first = repo.git("rev-parse", "HEAD")
    deep.write("inner.txt", "two\n")
    for each in (deep, sub, repo):
        each.commit()
    repo.mark()
    create(repo, place)
    file = place / "sub/deep/inner.txt"
    assert file.read_text() == "two\n" and not repo.git("-C", place, "status", "--porcelain")
    assert WorkTree(place, place.with_name("cache")).snapshot().tree == repo.before.tree
    with borrowing.stand_in(place):  # As the set-ups of many users do.
        repo.git("-C", place, "submodule", "update", "--init", "--recursive")
    file.write_text("mine")
    [kept] = worktrees.switch(repo.root, place, first)
    ref, _, clone = kept.split()
    assert (clone, deep.git("show", f"{ref}:inner.txt")) == (str(deep.root), "mine")
    assert file.read_text() == "one\n" and not repo.since()
    assert worktrees.switch(repo.root, place, without) == [] and not (place / "sub").exists()


@pytest.mark.slow
def test_a_commit_on_a_submodules_own_branch_is_kept(repo, place):
    add_submodule(repo, sub := repo.inner("sub"))
    create(repo, place)
    repo.git("-C", place / "sub", "switch", "-c", "fix")
    repo.git("-C", place / "sub", "commit", "--allow-empty", "-m", "Mine")
    [kept] = worktrees.remove(repo.root, place)
    assert sub.git("log", "-1", "--format=%s", kept.split()[0]) == "Mine"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git-crypt"), reason="git-crypt is not installed")
def test_a_submodule_of_an_unread_tree_stays_encrypted(repo, place):
    sub = repo.inner("sub")
    sub.git("crypt", "init")
    sub.write(".gitattributes", "secret filter=git-crypt\n")
    sub.write("secret", "plain")
    sub.commit()
    add_submodule(repo, sub)
    head = repo.git("rev-parse", "HEAD")
    worktrees.create(repo.root, place, head=head, tree=head, unread=True)
    assert (place / "sub/secret").read_bytes().startswith(b"\0GITCRYPT")
    assert worktrees.remove(repo.root, place) == []


def test_git_in_an_unread_tree_prunes_nothing_of_the_users(repo, place):
    repo.git("config", "filter.secret.smudge", "rev")
    repo.write("staged", "only in the index")
    repo.git("add", "staged")
    head = repo.git("rev-parse", "HEAD")
    worktrees.create(repo.root, place, head=head, tree=head, unread=True)
    repo.git("-C", place, "gc", "--prune=now")
    assert worktrees.remove(repo.root, place) == []
    assert repo.git("show", ":staged") == "only in the index"
    assert repo.git("rev-parse", "HEAD") == head


def test_a_submodule_that_the_user_never_cloned_stays_empty(repo, place):
    add_submodule(repo, repo.inner("sub"))
    shutil.rmtree(repo.root / "sub")
    create(repo, place)
    assert not any((place / "sub").iterdir()) and not worktrees.missing_submodules(repo.root, place)


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["git-crypt", "git-lfs"])
def test_filtered_files_are_whole_or_one_line_says_why_not(repo, place, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    driver = "git-crypt" if tool == "git-crypt" else "lfs"
    repo.git(*(("crypt", "init") if tool == "git-crypt" else ("lfs", "install", "--local")))
    repo.write(".gitattributes", f"secret filter={driver}\n")
    repo.write("secret", "plain")
    repo.commit()
    assert repo.git("cat-file", "-s", "HEAD:secret") != "5"
    create(repo, place)
    repo.mark()
    assert (place / "secret").read_text() == "plain"
    assert WorkTree(place, place.with_name("cache")).snapshot().tree == repo.before.tree
    (place / "secret").write_text("edited")
    with borrowing.stand_in(place):
        assert repo.git("-C", place, "status", "--porcelain") == "M secret"
    [ref] = worktrees.remove(repo.root, place)
    assert repo.git("cat-file", "--filters", f"{ref}:secret") == "edited"
    assert repo.git("cat-file", "-s", f"{ref}:secret") != "6"
    shutil.rmtree(repo.root / ".git" / driver)
    with pytest.raises(ParleyError, match=r"^git's filter `git-\w+` could not") as error:
        create(repo, place)
    assert error.value.code == "filter_failed"


def test_only_listed_ignored_files_are_copied_and_no_link_redirects_one(repo, place):
    outside = repo.write("../outside/x", "theirs").parent
    for path in (".env", "a/[b]/.env", "build/deep/key", "other.log", "linked/.env"):
        repo.write(path, path)
    create(repo, place)
    (place / ".env").symlink_to(outside / "x")
    (place / "linked").symlink_to(outside)
    record = worktrees.copies_record(place)
    copies.give(repo.root, place, [".env", "a/[b]/*", "build", "a.txt"], record)
    for path in (".env", "a/[b]/.env", "build/deep/key"):
        assert (place / path).read_text() == path
    assert not (place / "other.log").exists()
    with pytest.raises(ParleyError, match=r"linked/\.env is not copied"):
        copies.give(repo.root, place, ["**/.env"], record)
    assert [each.read_text() for each in outside.iterdir()] == ["theirs"]
    (place / ".gitignore").write_text("")
    [ref] = worktrees.remove(repo.root, place)
    assert ".env" not in repo.git("ls-tree", "-r", "--name-only", ref)


@pytest.mark.parametrize(
    ("target", "caught"),
    [
        ("project", True),
        ("project/tests", True),
        ("second/tests", True),
        ("project/a.txt", True),
        ("project/node_modules", True),
        ("shared/node_modules", True),
        ("project/node_modules/plain", False),
        ("project/.env", False),
        ("unit", False),
        ("nowhere", False),
    ],
)
def test_a_link_into_the_checkouts_sources(repo, place, target, caught):
    repo.write(".env")
    repo.git("worktree", "add", "../second")
    (repo.write("node_modules/plain/index.js").parent / "loop").symlink_to(".")
    for modules in (repo.root / "node_modules", place.with_name("shared") / "node_modules"):
        (modules / "@own").mkdir(parents=True)
        (modules / "@own/tests").symlink_to(repo.root / "tests")
    (place / "deep").mkdir(parents=True)
    (place / "deep/link").symlink_to(place.parent / target)
    try:
        links.refuse_those_into(worktrees.checkouts(repo.root), place)
    except ParleyError as error:
        assert caught and "deep/link" in error.message
    else:
        assert not caught
