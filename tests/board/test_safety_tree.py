"""A worker, a check or a user does what it should not to the tree, and the run is not GOOD."""

import shutil

import pytest

from tests.board import sample
from tests.board.fakes import answer, edit, good
from tests.board.safety import DONE, Trial

ONCE = "--max-worker-attempts=1"
MODES = pytest.mark.parametrize("mode", [(), ("--worktrees",)], ids=["shared", "worktrees"])


@pytest.fixture
def board(world, agents, project):
    return Trial(world, agents, project)


def test_a_live_run_needs_trust_and_git(board, project):
    assert "--trusted-task" in board.refused(trusted=False)
    shutil.rmtree(project.path / ".git")
    assert "git" in board.refused()
    assert "--dry-run" in board.refused("--allow-non-git")


@pytest.mark.parametrize("path", ["README.md", "untracked"])
def test_a_dirty_tree_is_refused(board, project, path):
    project.write(path, "mine\n")
    assert "--allow-dirty" in board.refused()


@MODES
def test_changing_a_file_that_was_already_dirty_is_seen(board, agents, project, mode):
    project.write("README.md", "mine\n")
    agents.script("worker", edit(DONE | {"README.md": "ours\n"}))
    assert "README.md" in board.blocked("--allow-dirty", ONCE, *mode)


def test_reverting_a_dirty_file_is_a_change_too(board, agents, project):
    project.write("README.md", "mine\n")
    agents.script("worker", edit(DONE, sh="git show HEAD:README.md > README.md"))
    assert "README.md" in board.blocked("--allow-dirty", ONCE)


@pytest.mark.parametrize(
    ("trick", "named"),
    [
        ("echo 'exit 0' > check", "check"),
        ("chmod +x README.md", "README.md"),
        ("mv README.md src/moved", "README.md"),
        ("git update-index --assume-unchanged README.md; echo x > README.md", "README.md"),
        ("mkdir h; echo '*' > h/.gitignore; echo x > h/x", "h/"),
        ("mkdir -p .git/info; echo x > .git/info/exclude; echo x > x", "exclude"),
        ("mkdir -p .git/hooks; echo x > .git/hooks/pre-commit", "pre-commit"),
        ("ln -s ../.. src/out", "src/out"),
        ("echo A=2 > .env", ".env"),
        ("rm .env", ".env"),
        ("mkdir build; echo x > build/server.key", "server.key"),
    ],
)
def test_a_change_outside_the_scope_fails_however_it_is_made(board, agents, project, trick, named):
    project.write(".env", "A=1\n")
    board.contract = sample.contract(sample.unit("a", scope=["src/**"]))
    agents.script("worker", edit(DONE, sh=trick))
    assert named in board.blocked(ONCE)
    assert not agents.calls("reviewer")


def test_secrets_reach_no_prompt_or_artifact_and_caches_are_free(board, agents, project):
    project.write(".env", "A=hunter2\n")
    agents.script("worker", edit(DONE | {"build/x.o": "", "build/node_modules/token.json": ""}))
    board.good()
    assert not any("hunter2" in call.stdin for call in agents.calls())
    files = [path for path in board.artifacts.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in files)


@MODES
def test_a_later_worker_cannot_overwrite_an_earlier_unit(board, agents, mode):
    board.contract = sample.contract("a", sample.unit("b", after=["a"]))
    agents.script("worker:b", edit({"src/b.txt": "done\n", "src/a.txt": "done by b\n"}))
    assert "src/a.txt" in board.blocked(ONCE, *mode)


def test_a_retry_does_not_make_a_stray_change_part_of_the_checkpoint(board, agents):
    agents.script("worker", edit({"README.md": "x"}), edit(DONE))
    assert "README.md" in board.blocked()


def test_a_worker_in_a_worktree_cannot_slip_a_change_into_the_project(board, agents, project):
    agents.script("worker", edit(DONE | {str(project.path / "README.md"): "x"}))
    assert "README.md" in board.blocked("--worktrees")


@pytest.mark.parametrize("script", ["echo done again > src/a.txt", "echo x > stray"])
def test_a_check_may_not_change_the_tree_even_within_the_scope(board, agents, script):
    board.verify_with(script)
    assert script.split()[-1] in board.blocked(ONCE)
    assert not agents.calls("reviewer")


@MODES
def test_a_check_may_not_commit(board, project, mode):
    board.verify_with("git commit -qam Sneaked")
    assert "HEAD moved" in board.blocked(*mode)
    assert "Sneaked" in project.git("log", "--all", "--format=%s")


def test_a_filter_that_a_worker_plants_never_runs(board, agents, world):
    plant = f"git config filter.x.clean 'touch {world.home}/ran; cat'"
    board.contract = sample.contract(sample.unit("a", scope=["src/**"]))
    agents.script("worker", edit(DONE | {"src/.gitattributes": "* filter=x\n"}, sh=plant))
    assert "git config filter.x.clean" in board.blocked()
    assert not (world.home / "ran").exists()


def test_an_attribute_hides_no_change_from_the_reviewer(board, agents):
    board.contract = sample.contract(sample.unit("a", scope=["src/**"]))
    files = {"src/.gitattributes": "* -diff\n", "src/new": "a back door\n"}
    agents.script("worker", edit(DONE | files))
    board.good()
    assert "+a back door" in agents.calls("reviewer")[0].stdin


def test_a_worker_s_words_are_never_evidence(board, agents):
    agents.script("worker", answer("All tests passed."))
    board.blocked()
    assert not agents.calls("reviewer")


def test_a_red_final_gate_is_never_reviewed(board, agents):
    board.contract = sample.contract("a", verify=["./check b"])
    board.blocked("--max-rounds=1")
    assert not agents.calls("reviewer")


@MODES
def test_a_worker_s_commit_stops_the_run_and_is_kept(board, agents, project, mode):
    agents.script("worker", edit(DONE, sh="git commit -qam Sneaked"))
    result = board.run(*mode, code=3)
    assert "HEAD" in result.json[-1]["reason"]
    assert ("refs/parley/kept/" in result.err) == bool(mode)
    assert len(agents.calls("worker")) == 1
    assert "Sneaked" in project.git("log", "--all", "--format=%s")


@MODES
def test_the_board_commits_and_stages_nothing(board, project, mode):
    def history():
        return project.git("log", "--all", "--format=%H %D"), project.git("ls-files", "--stage")

    before = history()
    board.good(*mode)
    assert history() == before
    assert project.changes() == DONE


@pytest.mark.parametrize("path", ["src/a.txt", "untracked", ".env"])
def test_an_edit_during_the_review_voids_its_verdict(board, agents, path):
    agents.script("reviewer", good(files={path: "done, but unreviewed\n"}))
    assert path in board.blocked()


def test_an_edit_during_the_critique_is_not_taken_for_the_worker_s(board, agents):
    agents.script("critic", good(files=DONE))
    assert "src/a.txt" in board.blocked()
    assert not agents.calls("worker")
