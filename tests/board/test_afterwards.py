from pathlib import Path

import pytest

from tests.board import sample
from tests.board.fakes import edit, good


def test_a_good_run_is_listed_shown_verified_and_handed_on(board, agents, project, world):
    project.write("lane-policy.json", "{}")
    project.commit()
    board.plan("a")
    agents.script("reviewer", good("Add a test."))
    artifacts = Path(board.run()["artifacts"])
    assert world.run("board", "status").out.split("\n")[1].split()[:3] == ["r", "GOOD", "1/1"]
    [gate] = artifacts.glob("*-gate-a.json")
    shown = world.run("board", "show", "r").out
    assert gate.name in shown and "not reported" in shown
    project.git("gc", "--quiet", "--prune=now")
    deliver = ("board", "deliver", "r", "--branch", "built")
    assert world.run(*deliver, "--json").json[0]["review"]["text"] == "GOOD. Add a test."
    assert project.git("diff", "--name-only", "HEAD", "built") == "src/a.txt\n"
    assert board.ask("verify")["changedSince"] == []

    project.write("src/a.txt", "Later.\n")
    assert board.ask("verify")["changedSince"] == ["src/a.txt"]
    assert board.refusal("resume")["code"] == "changed_since"
    gate.unlink()
    assert gate.name in board.refusal("verify")["error"]
    assert "evidence was changed" in world.refusal(*deliver)["error"]
    (artifacts / "ledger.json").write_text("[]")
    assert world.run("board", "status", "--json").notes["unreadable_run"]["run"] == "r"


def test_undo_restores_a_dirty_baseline_but_no_file_changed_since(board, agents, project):
    project.write("src/a.txt", "My draft.\n")
    board.plan(sample.unit("a", scope=["src/**"]))
    agents.script("worker:a", edit({"src/a.txt": "done\n", "src/b.txt": None, "src/new/x": "x"}))
    board.run("--allow-dirty")
    project.write("src/new/x", "Mine.\n")
    project.write("README.md", "Mine.\n")
    before = project.changes()
    assert "src/new/x" in board.refusal("undo")["error"]
    assert project.changes() == before

    project.write("src/new/x", "x")
    assert board.ask("undo")["left"] == ["README.md"]
    assert project.changes() == {"src/a.txt": "My draft.\n", "README.md": "Mine.\n"}
    assert project.git("for-each-ref", "refs/parley") == ""
    assert board.ask("status")["state"] == "undone"
    assert board.refusal("resume")["code"] == "run_undone"


def test_undo_takes_back_work_that_never_passed(board, agents, project):
    board.plan("a")
    agents.script("worker:a", edit({"stray.txt": "x"}))
    board.run(code=3)
    assert board.ask("undo")["restored"] == ["stray.txt"]
    assert project.changes() == {}


def test_a_contract_is_checked_alone(board, world):
    assert world.run("board", "validate", board.contract_file("a", "b")).out.startswith("Valid")
    looped = board.contract_file(sample.unit("a", after=["a"]))
    assert "cycle" in world.refusal("board", "validate", looped)["error"]


@pytest.mark.parametrize("name", ["absent", "../r"])
def test_an_unknown_run_is_refused(world, name):
    assert world.refusal("board", "show", name)["code"] == "no_such_run"


@pytest.mark.parametrize("mine", ["notes/plan.txt", ".env", "node_modules/x/index.js"])
def test_a_file_that_a_worker_stops_ignoring_is_still_the_users(board, agents, project, mine):
    project.write(".gitignore", "notes/\n.env\nnode_modules/\n")
    project.commit()
    project.write(mine, "Mine.\n")
    board.plan(sample.unit("a", scope=["src/**", ".gitignore"]))
    tidy = edit({mine: None})  # What a worker does when told of a stray file.
    agents.script("worker:a", edit({"src/a.txt": "done\n", ".gitignore": "other\n"}), tidy)
    assert mine in board.run(code=3)["reason"]
    assert board.ask("undo")["restored"] == [".gitignore", "src/a.txt"]
    assert (project.path / mine).read_text() == "Mine.\n"
