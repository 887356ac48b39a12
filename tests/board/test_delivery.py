from pathlib import Path

import pytest


@pytest.fixture
def board(board):
    board.plan("a")
    return board


@pytest.fixture
def lane(board):
    board.world.run("lane", "init", "--gate", "test -f src/a.txt", cwd=board.project)
    board.project.commit()


def deliver(board, branch, *flags, code=0):
    return board.world.run("board", "deliver", "r", "--branch", branch, "--json", *flags, code=code)


def hook(board, path, body):
    board.project.write(path, f"#!/bin/sh\n{body}\n")
    Path(board.project, path).chmod(0o755)


def test_a_good_run_lands_with_its_tree_and_its_review(board, lane):
    board.run()
    assert "branch_exists" in deliver(board, "main", code=1).notes
    assert "usage" in deliver(board, "a..b", code=1).notes
    [first], [again] = deliver(board, "built").json, deliver(board, "built").json
    assert (first["id"], first["tip"]) == (again["id"], again["tip"])
    tree = board.ask("status")["tree"]
    board.ask("undo")
    assert "not_good" in deliver(board, "other", code=1).notes
    assert "reviewed by board-reviewer" in board.world.run("lane", "land", cwd=board.project).out
    assert board.project.git("rev-parse", "main^{tree}").strip() == tree


def test_work_that_the_boards_reviewer_never_saw_still_needs_a_review(board, lane):
    board.project.write("mine.txt", "unreviewed")
    board.run("--allow-dirty")
    result = deliver(board, "built")
    assert "not_reviewed" in result.notes and result.json[0]["waits_for"] == "a review"


@pytest.mark.slow
def test_without_a_lane_it_makes_the_branch_with_the_users_message(board):
    hook(board, ".git/hooks/pre-commit", "exit 1")
    board.run()
    assert "usage" in deliver(board, "built", "-m", " ", code=1).notes
    [made] = deliver(board, "built", "-m", "feat: add a\n\n$(why) `not`").json
    shown = board.project.git("log", "-1", "--format=%H %T%n%B", "built")
    assert shown == f"{made['tip']} {board.ask('status')['tree']}\nfeat: add a\n\n$(why) `not`\n\n"
    assert not Path(board.project, ".git/parley-lane").exists()


@pytest.mark.slow
def test_hooks_may_word_the_commit_or_refuse_it_but_not_change_its_tree(board):
    board.project.write(".git/info/exclude", ".husky/_\n")
    board.project.git("config", "core.hooksPath", ".husky/_")
    hook(board, ".husky/_/commit-msg", 'echo "Change-Id: I1" >> "$1"')
    board.run()
    before = board.project.changes(), board.project.git("for-each-ref")
    for body, code, word in [
        ("echo no TODOs; exit 1", "hook_failed", "no TODOs"),
        ("echo more >> src/a.txt; exit 1", "hooks_changed_tree", "src/a.txt"),
        ("echo more >> src/a.txt", "hooks_changed_tree", "src/a.txt"),
        ("touch new; git add new", "hooks_changed_tree", "new"),
    ]:
        hook(board, ".husky/_/pre-commit", body)
        refused = deliver(board, "built", "--hooks", code=1)
        assert code in refused.notes and word in refused.err
        assert (board.project.changes(), board.project.git("for-each-ref")) == before
    hook(board, ".husky/_/pre-commit", "git diff --cached --name-only | grep -x src/a.txt > log")
    deliver(board, "built", "--hooks")
    shown = board.project.git("log", "-1", "--format=%T%n%B", "built")
    assert shown.startswith(board.ask("status")["tree"]) and "Change-Id: I1" in shown
    assert board.project.read("src/a.txt") == "done\n"
    assert len(board.project.git("worktree", "list").splitlines()) == 1


def test_without_a_lane_the_unreviewed_work_in_the_commit_is_named(board):
    board.project.write("mine.txt", "unreviewed")
    board.run("--allow-dirty")
    result = deliver(board, "built")
    assert "not_reviewed" in result.notes and "mine.txt" in result.err
