import pytest

from tests.board.safety import Trial


@pytest.fixture
def trial(world, agents, project):
    return Trial(world, agents, project)


def test_an_old_git_is_refused_before_an_agent_is_paid(trial, agents):
    (agents.bin / "git").write_text("#!/bin/sh\necho git version 2.34.1\n")
    (agents.bin / "git").chmod(0o755)
    assert "git 2.38 or later" in trial.refused()


@pytest.mark.parametrize("variable", ["XDG_STATE_HOME", "PARLEY_HOME"])
def test_the_evidence_and_the_store_may_not_be_in_the_project(trial, project, variable):
    assert variable in trial.refused(env={variable: str(project.path / "inside")})
    assert not (project.path / "inside").exists()


def test_max_cost_says_at_the_start_that_it_leaves_out_the_workers(trial):
    assert "--max-cost does not count the workers" in trial.run("--max-cost", 5).err
