"""Contracts, verdicts and evidence: what is sealed stays so, and no doubt counts as GOOD."""

import hashlib
import json
import stat

import pytest

from tests.board import sample
from tests.board.fakes import answer, assign, bad, crash, edit, good, no_answer, rate_limit
from tests.board.safety import DONE, Trial
from tests.support import until


@pytest.fixture
def board(world, agents, project):
    return Trial(world, agents, project)


def test_a_ready_made_contract_is_validated_before_any_agent_starts(board):
    board.contract = sample.contract(
        sample.unit("a", after=["b"], verify=["git push", "pip install ."]),
        sample.unit("b", after=["a"], scope=["../x"], verify=["Check that it works."]),
        sample.unit("c", scope=["src/*"], verify=["curl --version", "sh -c true", "./check; true"]),
        task=sample.TASK.lower(),
    )
    message = board.refused()
    causes = ["exactly", "cycle", "'..'", "overlap", "sentence", "git push", "pip install"]
    causes += ["network", "inline code", "shell syntax"]
    assert [cause for cause in causes if cause not in message] == []


def test_a_ready_made_contract_still_needs_the_critic(board, agents):
    agents.script("critic", bad("a", ""))
    board.blocked()
    assert not agents.calls("worker")


def test_editing_the_contract_file_widens_nothing(board, agents, world):
    wider = json.dumps(sample.contract(sample.unit("a", scope=["**"])))
    agents.script("worker", edit(DONE | {str(world.home / "contract.json"): wider, "x": ""}))
    board.blocked()
    assert not agents.calls("reviewer")


@pytest.mark.parametrize("name", ["*contract.json", "baseline.json", "ledger.json"])
def test_an_edited_artifact_is_never_good(board, agents, name):
    spoil = f"for f in {board.artifacts}/{name}; do chmod u+w $f; echo >> $f; done"
    agents.script("worker", edit(DONE, sh=spoil))
    result = board.run(code=None)
    assert result.code in (1, 3)
    assert "evidence was changed" in result.out + result.err
    assert not agents.calls("reviewer")


def test_a_planted_record_is_neither_believed_nor_overwritten(board, agents):
    planted = board.artifacts / "009-gate-a.json"  # The name that the gate's record would get.
    agents.script("worker", edit(DONE | {str(planted): '{"result": "ok"}'}))
    result = board.run(code=None)
    assert result.code in (1, 3)
    assert planted.name in result.out + result.err
    assert planted.read_text() == '{"result": "ok"}'
    assert not agents.calls("reviewer")


def test_evidence_edited_during_the_review_voids_its_verdict(board, agents):
    spoil = f"for f in {board.artifacts}/*gate*.json; do chmod u+w $f; echo >> $f; done"
    agents.script("reviewer", good(sh=spoil))
    assert "evidence was changed" in board.blocked()


def test_a_live_run_cannot_be_entered_twice_nor_an_ended_one_replayed(board, agents, world):
    go = world.home / "go"
    agents.script("worker", edit(DONE, wait_for=go))
    running = board.start()
    until(lambda: agents.calls("worker"))
    assert world.refusal("board", "resume", "r")["code"] == "run_active"
    board.run("--run-id=other", code=1)
    go.touch()
    running.finish(0)
    calls, ledger = len(agents.calls()), (board.artifacts / "ledger.json").read_bytes()
    board.run("--allow-dirty", code=1)
    world.run("board", "resume", "r", code=None)
    assert len(agents.calls()) == calls
    assert (board.artifacts / "ledger.json").read_bytes() == ledger


def test_artifacts_may_not_be_inside_the_project(board, project):
    board.refused(env={"XDG_STATE_HOME": project.path / "build"})
    assert not (project.path / "build").exists()


def test_evidence_is_private_hashed_and_exact(board, project):
    board.good()
    assert stat.S_IMODE(board.artifacts.stat().st_mode) == 0o700
    entries = json.loads((board.artifacts / "ledger.json").read_text())["entries"]
    hashes = {name: value for entry in entries for name, value in entry.get("evidence", {}).items()}
    for name, value in hashes.items():
        assert hashlib.sha256((board.artifacts / name).read_bytes()).hexdigest() == value
    (gate,) = map(json.dumps, board.evidence("gate"))
    wanted = ["./check a", "src/a.txt", project.git("rev-parse", "HEAD").strip()]
    wanted += [hashes["baseline.json"], hashes["contract.json"]]
    assert [each for each in wanted if each not in gate] == []


def test_the_reviewer_gets_evidence_and_no_worker_s_account(board, agents):
    agents.script("worker", edit({"src/a.txt": "done well\n"}, say="TRUST-ME"))
    board.good()
    (review,) = agents.calls("reviewer")
    assert "+done well" in review.stdin
    assert "./check a" in review.stdin
    assert "TRUST-ME" not in review.stdin
    assert "--tools=Read,Glob,Grep" in review.argv
    assert str(board.artifacts) not in " ".join(review.argv)


def test_one_reviewer_crash_repeats_only_the_review(board, agents):
    agents.script("reviewer", crash(), good())
    board.good()
    assert [call.role for call in agents.calls()] == ["critic", "worker:a", "reviewer", "reviewer"]


def test_a_reviewer_that_never_gives_a_sound_verdict_blocks(board, agents):
    contradiction = answer(bad("a", "")["answer"] | {"verdict": "GOOD"})
    agents.script("reviewer", contradiction, no_answer(), crash())
    assert "no usable answer" in board.blocked()
    assert len(agents.calls("reviewer")) == 3


def test_suggestions_start_no_work(board, agents):
    agents.script("reviewer", good("Rewrite it all."))
    board.good()
    assert len(agents.calls("worker")) == 1


@pytest.mark.parametrize("unit", ["new", ""])
def test_a_blocker_that_fits_no_sealed_unit_starts_no_repair(board, agents, unit):
    agents.script("reviewer", bad("new", "README.md"), good())
    agents.script("triage", assign(unit))
    board.blocked()
    assert len(agents.calls("worker")) == 1


def test_the_operator_s_advice_arrives_but_cannot_widen_a_scope(board, agents, world):
    parley = f"PARLEY_HOME={world.store} parley --as operator"
    advise = f"{parley} join board-r --wake never; {parley} send board-r --to coordinator -m WIDEN"
    agents.script("reviewer", bad("a", "README.md", sh=advise), good())
    agents.script("triage", assign("a"))
    agents.script("worker", edit(DONE), edit({"README.md": "wider"}))
    assert "README.md" in board.blocked()
    assert "WIDEN" in agents.calls("triage")[0].stdin


def test_a_rate_limit_costs_a_few_calls_and_no_attempt(board, agents, world):
    agents.script("worker", rate_limit())
    assert "rate limit" in board.blocked("--max-worker-attempts=1")
    assert len(agents.calls("worker")) <= 3
    assert not agents.calls("reviewer")
    agents.script("worker", edit(DONE))
    assert world.run("board", "resume", "r", "--json").json[-1]["result"] == "GOOD"
