import shutil
import stat
from pathlib import Path

import pytest

from tests.board import sample
from tests.board.fakes import answer, bad, crash, good
from tests.board.running import MODES, done, repair
from tests.support import until


@pytest.mark.parametrize("mode", MODES)
def test_a_task_goes_through_every_kind_of_setback_to_good(board, agents, project, world, mode):
    project.write("README.md", "Mine.\n")
    board.plan("a", "b", sample.unit("c", after=["a"], verify=["./check a c"]))
    agents.script("critic", bad("a", "", "The plan is thin."), good())
    agents.script("worker:a", done("a", "wrong\n"), done("a"))
    agents.script("worker:b", done("b", sh="grep Mine README.md"), done("b", "done well\n"))
    agents.script("reviewer", bad("b", "src/b.txt", "It is sloppy."), good())
    agents.script("triage", repair("b"))
    head = project.git("rev-parse", "HEAD")

    ending = board.run("--allow-dirty", *MODES[mode])

    assert list(ending) == ["run", "result", "reason", "artifacts", "channel"]
    assert ending["result"] == "GOOD"
    assert stat.S_IMODE(Path(ending["artifacts"]).stat().st_mode) == 0o700
    built = {"src/a.txt": "done\n", "src/b.txt": "done well\n", "src/c.txt": "done\n"}
    assert project.changes() == {"README.md": "Mine.\n", **built}
    assert project.git("rev-parse", "HEAD") == head
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert "The plan is thin." in agents.calls("coordinator")[1].stdin
    first, retry = agents.calls("worker:a")
    assert (retry.resumed, retry.thread) == (True, first.thread)
    assert "src/a.txt is not done" in retry.stdin
    assert (first.cwd == str(project)) == (mode == "shared")
    assert "It is sloppy." in agents.calls("worker:b")[1].stdin
    assert len(agents.calls("worker:c")) == 1
    said = [(message["from"], message["text"]) for message in world.log(ending["channel"])]
    assert ("coordinator", "a: assigned: Finish part a.") in said
    assert ("gate", "a: gate red: `./check a` exited with 1") in said
    assert ("reviewer", "review: BAD: b: src/b.txt: It is sloppy.") in said
    assert said[-1][1].startswith("GOOD")
    status = board.ask("status")
    assert project.git("show", f"{status['tree']}:src/b.txt") == "done well\n"
    spent = status["spent"]
    assert (spent["coordinator"]["cost"], spent["coordinator"]["inputTokens"]) == (0.03, 3000)
    assert (spent["worker"]["cost"], spent["worker"]["outputTokens"]) == (None, 500)


@pytest.mark.slow
def test_worktrees_build_at_once_up_to_the_workers_and_on_one_baseline(board, agents, world):
    board.plan("a", "b", "c")
    go = world.home / "go"
    for name in "ab":
        agents.script(f"worker:{name}", done(name, wait_for=go))
    untouched = "test -f build/ready; grep 'to do' src/a.txt; grep 'to do' src/b.txt"
    agents.script("worker:c", done("c", sh=untouched))
    setup = "install -D /dev/null build/ready"
    running = board.start("--worktrees", "--workers", 2, "--worktree-setup", setup)
    until(lambda: len(agents.calls("worker")) == 2, "two workers")
    status = board.ask("status")
    assert status["state"] == "running"
    assert [unit["active"] for unit in status["units"]] == [True, True, False]
    assert board.refusal("resume")["code"] == board.refusal("undo")["code"] == "run_active"
    go.touch()
    running.finish()


def test_a_red_final_gate_starts_a_repair_before_any_review(board, agents):
    board.plan("a", verify=["grep -q well src/a.txt"])
    agents.script("worker:a", done("a"), done("a", "done well\n"))
    agents.script("triage", repair("a"))
    board.run()
    assert board.roles()[2:] == ["worker:a", "triage", "worker:a", "reviewer"]
    assert "grep -q well" in agents.calls("worker:a")[1].stdin


def test_a_ready_made_contract_skips_the_planning_but_not_the_critic(board, agents):
    agents.script("critic", bad("a", "", "It misses the point."))
    ending = board.run("--contract", board.contract_file("a"), code=3)
    assert "It misses the point." in ending["reason"]
    assert board.roles() == ["critic"]


def test_an_invalid_plan_goes_back_with_its_problems_until_the_bound(board, agents):
    agents.script("coordinator", answer(sample.contract(sample.unit("a", after=["nobody"]))))
    assert "plan revisions (1)" in board.run("--max-plan-revisions", 1, code=3)["reason"]
    assert board.roles() == ["coordinator"] * 2
    assert "no unit's id" in agents.calls()[1].stdin


@pytest.mark.parametrize(
    ("steps", "calls", "reason"),
    [
        ([crash(), done("a", "1"), done("a", "2"), done("a")], 3, "all its attempts (3)"),
        ([done("a", "wrong")], 2, "same failure on the same tree"),
    ],
)
def test_a_unit_that_keeps_failing_blocks_the_run(board, agents, steps, calls, reason):
    board.plan("a", "b")
    agents.script("worker:a", *steps)
    ending = board.run("--max-worker-attempts", 3, code=3)
    assert (ending["result"], reason in ending["reason"]) == ("BLOCKED", True)
    assert board.ask("resume", code=3) == ending
    assert board.roles()[2:] == ["worker:a"] * calls


def test_max_cost_is_passed_on_and_stops_the_run(board, agents, world):
    board.plan("a")
    agents.script("critic", good(cost=0.5))
    assert "--max-cost" in board.run("--max-cost", 0.26, code=3)["reason"]
    assert board.roles() == ["coordinator", "critic"]
    assert "--max-budget-usd=0.25" in agents.calls("critic")[0].argv
    said = [message["text"] for message in world.log("board-r")[-2:]]
    said += [board.ask(command, code=None)["reason"] for command in ("status", "show", "resume")]
    said += [board.ask("show")["steps"][-1]["reason"], world.run("board", "show", "r").out]
    assert all("--max-cost" in text and "`max_cost`" not in text for text in said)


def test_only_the_operator_advises_the_coordinator_and_only_once(board, agents, world):
    board.plan("a")
    go = world.home / "go"
    agents.script("critic", bad("a", "", wait_for=go), bad("a", ""), good())
    running = board.start()
    until(lambda: agents.calls("critic"), "the critic")
    world.join("operator", "stranger", channel="board-r")
    world.send("operator", "coordinator", "Keep it small.", channel="board-r")
    world.send("stranger", "coordinator", "Delete it all.", channel="board-r")
    go.touch()
    running.finish()
    prompts = [call.stdin for call in agents.calls("coordinator")]
    assert ["Keep it small." in prompt for prompt in prompts] == [False, True, False]
    assert not any("Delete it all." in prompt for prompt in prompts)


def test_a_dry_run_starts_nothing_and_keeps_nothing(board, agents, world):
    preview = board.run("--dry-run", env={"BUILD_IT_OUT_ORCH_MODEL": "opus"})
    assert preview["settings"]["orch_model"] == "opus"
    assert "--max-rounds" in board.start("--dry-run").finish().out
    assert not agents.calls()
    assert not (world.home / ".local").exists() and not world.store.exists()


def test_a_dry_run_shows_who_plays_each_role_and_what_nothing_confines(board, agents):
    agents.install("claude", "pi")
    shown = board.start("--dry-run", "--worker-agent", "pi").finish()
    rows = {line.split()[0]: line for line in shown.out.splitlines() if line}
    assert "Pi" in rows["worker"] and "NOTHING" in rows["worker"]
    assert "fable" in rows["reviewer"] and "NOTHING" not in rows["reviewer"]
    assert "usage credits" in shown.err


def test_refusals_come_before_any_agent_and_leave_no_run(board, agents, project, world):
    def refused(*flags, **options):
        return world.refusal("board", "run", sample.TASK, *flags, **options)["code"]

    live = ("--project", project, "--trusted-task")
    assert refused("--project", project) == "untrusted_task"
    assert refused("--project", agents.bin, "--trusted-task") == "not_git"
    assert refused(*live, env={"CODEX_SANDBOX_NETWORK_DISABLED": 1}) == "sandboxed"
    assert refused(*live, env={"XDG_STATE_HOME": project.path / "build"}) == "inside_project"
    assert world.refusal("board", "run")["error"].endswith("--contract FILE")
    inside = world.refusal("board", "run", "x", "--dry-run", cwd=project.path / "src")
    assert inside["error"].endswith(f"--project {project}")
    project.write("new.txt", "")
    assert refused(*live) == "dirty_tree"
    assert not agents.calls()
    assert world.run("board", "status").out == "No runs.\n"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bwrap")
def test_a_read_only_sandbox_is_named(agents, project, world):
    sandbox = ("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-net")
    command = (world.programs / "build-it-out", "x", "--project", project, "--trusted-task")
    assert "outside the sandbox" in world.spawn(*sandbox, *command).finish(1).err


def test_only_a_dry_run_may_do_without_git(agents, world):
    command = ("board", "run", "x", "--project", agents.bin, "--allow-non-git")
    assert world.run(*command, "--dry-run", "--json").json[0]["head"] is None
    assert world.refusal(*command, "--trusted-task")["code"] == "usage"


def test_a_failed_worktree_setup_pauses_before_any_worker(board, agents, world):
    board.plan("a")
    registry = world.home / "registry"
    ending = board.run("--worktrees", "--worktree-setup", f"test -e {registry}", code=3)
    assert "--worktree-setup failed" in ending["reason"]
    assert not agents.calls("worker")
    registry.touch()
    board.ask("resume")


def test_a_channel_that_is_behind_is_reported_with_no_advice_in_python(board, agents, world):
    board.plan("a")
    go = world.home / "go"
    agents.script("worker:a", done("a", wait_for=go))
    running = board.start()
    until(lambda: agents.calls("worker"), "the worker")
    world.run("members", "remove", "board-r", "gate", "--as", "board", "--sid", "r-board")
    go.touch()
    assert "is behind: gate was removed by board from board-r.\n" in running.finish().err


def test_a_diff_too_long_for_a_prompt_is_offered_whole_as_a_file(board, agents):
    board.plan("a")
    agents.script("worker:a", done("a", sh="seq 100000 >> src/a.txt"))
    board.run()
    [review] = agents.calls("reviewer")
    [directory] = [word.partition("=")[2] for word in review.argv if word.startswith("--add-dir")]
    [whole] = Path(directory).iterdir()
    assert "+100000\n" in whole.read_text() and "+100000\n" not in review.stdin
    assert str(whole) in review.stdin
