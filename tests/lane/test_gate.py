import hashlib
import json
import shutil
from pathlib import Path

import pytest

from parley_client.lane.gate.logs import count_skips


@pytest.fixture
def gate(repo):
    """Runs this command on main, after committing any `files` there. Returns the receipt."""

    def run(command, files=(), setup=(), code=0):
        repo.policy |= {"gate": [command], "setup": [*setup]}
        for name in files:
            (repo.root / name).touch()
        (repo.root / "lane-policy.json").write_text(json.dumps(repo.policy))
        repo.git("add", "--all")
        repo.git("commit", "--allow-empty", "-m", "Change")
        [receipt] = repo.lane("release", "--json", code=code).json
        assert receipt["status"] == ("failed" if code else "passed")
        return receipt

    return run


def test_what_is_not_a_pass(gate):
    for command, problem in {
        "no-such-program": "could not start",
        "rm shared.txt": "changed the tree: 'shared.txt'",
        "git commit --allow-empty -m x": "moved HEAD",
        "rm .git": "removed",
    }.items():
        assert problem in gate(command, code=3)["problem"]
    assert "setup `false`" in gate("true", setup=["false"], code=3)["problem"]
    gate("test -e shared.txt")


def test_nothing_of_one_run_helps_the_next(repo, gate):
    gate("touch litter", files=["work"])
    (repo.root / "work").unlink()
    gate("test ! -e litter -a ! -e work")


def test_setup_runs_again_only_when_dependencies_change(repo, gate):
    runs = repo.world.home / "setups"
    setup = [f"sh -c 'echo >> {runs}; touch installed'"]
    for name, count in [("code", 1), ("more", 1), ("package-lock.json", 2)]:
        receipt = gate("test -e installed", files=[name], setup=setup)
        assert len(runs.read_text()) == count
        assert Path(receipt["log"]).read_text() == "$ test -e installed\n"


def test_only_setup_gets_the_users_credentials(repo, gate):
    repo.world.env["NPM_TOKEN"] = "secret"
    gate("sh -c '! printenv NPM_TOKEN'", setup=["printenv NPM_TOKEN"])


def test_a_worktree_that_a_kill_left_locked_is_made_again(repo, gate):
    gate("true")
    (repo.root / ".git/worktrees/release/index.lock").touch()
    gate("test -e work", files=["work"])


def test_release_stores_a_receipt_for_mains_tree(repo):
    assert not repo.lane("release", "--json").json[0]["release_verified"]
    repo.set_policy(release_gate=["echo 3 passed, 2 skipped in 0.1s"])
    repo.deliver("work")
    assert not repo.lane("land", "--json").json[0]["landing"]["release_verified"]
    (repo.root / "bad").touch()
    [receipt] = repo.lane("release", "--json").json
    assert repo.lane("status", "--json").json[0]["deliveries"][0]["landing"]["release_verified"]
    assert receipt | {"version": 1} == json.loads(Path(receipt["receipt"]).read_text())
    assert receipt["tree"] == repo.git("rev-parse", "main^{tree}")
    assert (receipt["exit_status"], receipt["skips"], receipt["release_verified"]) == (0, 2, True)
    assert receipt["log_sha256"] == hashlib.sha256(Path(receipt["log"]).read_bytes()).hexdigest()
    repo.commit({"bad": ""})
    assert "bad is here" in repo.lane("release", code=3).out


@pytest.mark.parametrize(
    ("log", "count"),
    [
        ("we skipped 4 of them, 5 skipped", None),
        ("===== 3 passed in 0.10s =====", 0),
        ("\x1b[32m1 failed, 12 skipped, 1 warning in 61.2s (0:01:01)\x1b[0m", 12),
        ("Ran 3 tests in 0.001s\n\nOK (skipped=2)", 2),
        ("Test Suites: 1 skipped, 2 total\nTests:       4 skipped, 1 passed, 5 total", 4),
        ("test result: ok. 1 passed; 0 failed; 2 ignored; 0 measured\n" * 2, 4),
        ("# pass 1\n# skipped 3", 3),
        ("--- SKIP: TestA (0.00s)", 1),
    ],
)
def test_skips_come_from_the_runners_summary(log, count):
    assert count_skips(log) == count


@pytest.mark.parametrize("kind", ["directory", "worktree"])
def test_what_someone_else_put_in_the_worktrees_place_stays(repo, gate, kind):
    gate("true")
    [place] = repo.world.home.glob("**/parley/lane/*/release")
    repo.git("worktree", "remove", "--force", "--force", place)
    if kind == "worktree":
        repo.git("worktree", "add", "--detach", place)
    place.mkdir(exist_ok=True)
    (place / "mine").touch()
    assert "did not make" in repo.refusal("release")["error"]
    assert (place / "mine").exists()


@pytest.mark.parametrize("name", ["other", "release"])
def test_a_worktree_that_git_has_forgotten_is_made_again(repo, gate, name):
    """As after a new clone in the same place, where another may have taken its name."""
    gate("true")
    shutil.rmtree(repo.root / ".git/worktrees")
    theirs = repo.world.home / name
    repo.git("worktree", "add", "-b", "theirs", theirs)
    gate("test -e work", files=["work"])
    assert repo.git("branch", "--show-current", cwd=theirs) == "theirs"
