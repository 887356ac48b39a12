"""What a run knows of its project before it pays an agent."""

import pytest

from parley_client.board import contract, prompts
from parley_client.board.runnable import Runnable
from parley_client.board.schemas import Invalid
from parley_client.board.settings import Settings
from parley_client.repo.commands import Command
from parley_client.repo.project_file import ProjectFile
from tests.board import sample
from tests.board.fakes import answer
from tests.board.safety import Trial

FILE = ProjectFile(
    checks={
        "unit": Command("cd pkg && npx vitest"),
        "old": Command("python -m pytest"),
        "own": Command("tsc", variables={"PATH": "node_modules/.bin"}),
    },
    setup=[Command("python3 -m venv .venv")],
)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A machine that has python3 and no python."""
    for name in ("bin/python3", "node_modules/.bin/tsc"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return lambda file=FILE, **flags: Runnable.of(tmp_path, file, Settings(**flags))


def problems(text, runnable):
    try:
        contract.parse(sample.contract(sample.unit("a", verify=[text])), runnable=runnable)
    except Invalid as invalid:
        return invalid.problems
    return []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("python -m pytest", '"python" is not on PATH: use "python3"'),
        ("pytest", 'use "python3 -m pytest"'),
        ("tsc", 'use "node_modules/.bin/tsc"'),
        ("cargo test", "install it"),
        ("check:old", 'check:old in parley.toml: the program "python"'),
        ("check:Unit", "it has unit, old, own"),
        ("check:unit -k a", "no space or argument"),
        ("npx vitest", "npx fetches"),
    ],
)
def test_a_command_that_cannot_start_fails_the_contract(here, text, words):
    [problem] = problems(text, here())
    assert words in problem


@pytest.mark.parametrize("text", ["python3 t.py", "scripts/new", "check:unit", "check:own"])
def test_one_that_may_start_passes(here, text):
    assert problems(text, here()) == []


def test_only_a_set_up_that_will_run_may_bring_a_program(here):
    assert not problems("pytest", here(worktrees=True))
    assert not problems("pytest", here(ProjectFile(), worktrees=True, worktree_setup="./prepare"))
    assert problems("pytest", here(ProjectFile(), worktrees=True))
    assert problems("pytest", here(ProjectFile(), worktrees=True, worktree_setup="npm ci --quiet"))


def test_a_contracts_own_command_never_gets_a_shell():
    assert contract.command("check:unit", FILE).argv == ["sh", "-ec", "cd pkg && npx vitest"]
    assert contract.command("ls *.py", FILE).argv == ["ls", "*.py"]


def test_planner_and_critic_are_told_what_can_run(here):
    planned, runnable = contract.parse(sample.contract("a")), here(worktrees=True)
    for told in (
        prompts.plan("t", max_units=1, runnable=runnable),
        prompts.critic(planned, runnable),
    ):
        assert "on PATH: python3. These are not: python, pytest," in told
        assert "check:unit runs: cd pkg && npx vitest" in told
        assert "- python3 -m venv .venv" in told
    assert "python -m" not in prompts.plan("t", max_units=1, runnable=here(ProjectFile()))


@pytest.fixture
def trial(world, agents, project):
    return Trial(world, agents, project)


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_missing_program_is_refused_before_any_call(trial, flags):
    trial.contract = sample.contract("a", verify=["no-such-program"])
    assert '"no-such-program" is not on PATH' in trial.refused(*flags)


def test_a_model_that_the_files_agent_cannot_run_is_named_with_its_line(trial, project):
    project.write("parley.toml", '[board.worker]\nagent = "codex"\nmodel = "opus"\n')
    project.commit()
    assert "line 3: board.worker.model" in trial.refused("--dry-run")


def test_a_dry_run_shows_the_committed_file_and_notes_an_edit(trial, project):
    project.write("parley.toml", 'board.orch.model = "opus"\nchecks.a = "no-such-program"\n')
    project.commit()
    project.write("parley.toml", "broken")
    result = trial.run("--dry-run", "--allow-dirty")
    assert result.json[0]["settings"]["orch_model"] == "opus"
    assert result.json[0]["checks"] == {"a": "no-such-program"}
    assert {"uncommitted_project_file", "check_cannot_start"} <= result.notes.keys()


@pytest.mark.slow
def test_a_plan_with_a_missing_program_is_revised_unjudged_and_a_named_check_runs(board):
    check = """command = 'grep "^$WORD" *a.txt'\ndirectory = "src"\nvariables.WORD = "done"\n"""
    board.project.write("parley.toml", f"[checks.a]\n{check}")
    board.project.commit()
    board.plan("a")
    plans = [sample.contract("a", verify=[text]) for text in ("no-such-program", "check:a")]
    board.agents.script("coordinator", *map(answer, plans))
    assert board.run()["result"] == "GOOD"
    assert board.roles() == ["coordinator", "coordinator", "critic", "worker:a", "reviewer"]
    assert "is not on PATH" in board.agents.calls("coordinator")[1].stdin
    assert "check:a runs: cd src" in board.agents.calls("reviewer")[0].stdin


@pytest.mark.slow
def test_a_worker_with_the_widest_scope_cannot_write_the_file(trial, agents):
    trial.contract = sample.contract(sample.unit("a", scope=["**"]))
    agents.script("worker", answer("Done.", files={"src/a.txt": "done", "parley.toml": ""}))
    assert "scope: parley.toml" in trial.blocked()
