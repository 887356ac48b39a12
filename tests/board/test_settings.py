import pytest


@pytest.fixture
def dry_run(world):
    """A function of further arguments, which gives the settings or, with `code=1`, the refusal."""

    def run(*arguments, task="Do it.", code=0, env=None):
        fixed = (
            "board",
            "run",
            "--dry-run",
            "--allow-non-git",
            "--json",
            "--project",
            world.runtime,
        )
        result = world.run(*fixed, *arguments, task, code=code, env=env)
        return result.notes["usage"]["error"] if code else result.json[0]["settings"]

    return run


def flag(name):
    return "--" + name.replace("_", "-")


@pytest.mark.parametrize(
    ("name", "low", "default", "high"),
    [
        ("workers", 1, 3, 8),
        ("max_worker_attempts", 1, 2, 5),
        ("max_plan_revisions", 0, 2, 5),
        ("max_rounds", 1, 3, 10),
        ("max_units", 1, 12, 32),
        ("command_timeout", 30, 600, 3600),
        ("role_timeout", 30, 1800, 3600),
    ],
)
def test_bounds(dry_run, name, low, default, high):
    assert dry_run()[name] == default
    for given in (low, high):
        assert dry_run(flag(name), given)[name] == given
    for given in (low - 1, high + 1):
        assert f"{flag(name)} must be from {low} to {high}" in dry_run(flag(name), given, code=1)


def test_a_flag_beats_a_variable_which_beats_the_default(dry_run):
    env = {
        "BUILD_IT_OUT_WORKER_MODEL": "",
        "BUILD_IT_OUT_ORCH_MODEL": "opus[1m]\r",
        "BUILD_IT_OUT_REVIEW_MODEL": "gpt-5",
    }
    chosen = dry_run("--review-model", "sonnet", env=env)
    assert chosen["worker_model"] == "gpt-5.6-terra"
    assert (chosen["orch_model"], chosen["review_model"]) == ("opus[1m]", "sonnet")
    assert "BUILD_IT_OUT_REVIEW_MODEL" in dry_run(env=env, code=1)


def test_a_model_that_no_harness_claims_is_taken_for_a_gateways(dry_run):
    assert (
        dry_run("--worker-model", "house-1", "--orch-model", "house-1")["orch_model"] == "house-1"
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("worker_model", "claude-opus-4"),
        ("worker_model", "Fable"),
        ("orch_model", "gpt-5.6-terra"),
        ("review_model", "o3"),
        ("review_model", "--help"),
        ("max_cost", 0),
        ("max_cost", float("nan")),
        ("worktree_setup", "npm ci"),
    ],
)
def test_refusals_name_the_flag(dry_run, name, value):
    assert dry_run(f"{flag(name)}={value}", code=1).startswith(flag(name))


@pytest.mark.parametrize("label", ["", "..", "a/b", "-a", "a\n", "a" * 65])
def test_unsafe_run_ids(dry_run, label):
    assert "not a run id" in dry_run(f"--run-id={label}", code=1)


@pytest.mark.parametrize("task", [" \n", "\udcff", "é" * 40_000], ids=["blank", "bytes", "long"])
def test_unusable_tasks(dry_run, task):
    assert "The task is" in dry_run(task=task, code=1)
