"""Each ending says what to do next, and the commands that it prints work as printed."""

import json

import pytest

from tests.board.fakes import edit, good, hang, rate_limit
from tests.board.running import MODES, done

pytestmark = pytest.mark.slow


def follow(world, line, code=0):
    """Run the command in a line of advice."""
    path = f"{world.programs}:{world.env['PATH']}"
    return world.spawn("sh", "-c", line.partition(": ")[2], env={"PATH": path}).finish(code)


@pytest.mark.parametrize("mode", MODES)
def test_a_raised_bound_lets_the_worker_go_on_from_its_work(board, agents, project, world, mode):
    board.plan("a")
    agents.script(
        "worker:a", done("a", "half\n"), edit({}, sh="sed -i.x s/half/done/ src/a.txt; rm src/*.x")
    )
    agents.script("reviewer", good("Name it \x1b[2Jbetter."))
    advice = board.start("--max-worker-attempts", 1, *MODES[mode]).finish(3).out.splitlines()[-1]
    assert advice.endswith(": parley board resume r --max-worker-attempts 2")
    assert "BLOCKED by --max-worker-attempts" in world.run("board", "status").out
    assert (
        "--max-worker-attempts 2"
        in world.refusal("board", "resume", "r", "--max-rounds", 4)["error"]
    )
    assert len(agents.calls("worker")) == 1

    ending = follow(world, advice)

    assert project.changes() == {"src/a.txt": "done\n"}
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert r"  - Name it \x1b[2Jbetter." in ending.out.splitlines()
    assert ending.out.endswith("parley board deliver r --branch NAME\n")
    assert "is behind" not in ending.err
    assert "resumed: --max-worker-attempts 2 (was 1)" in world.run("board", "show", "r").out
    assert board.ask("resume")["suggestions"] == ["Name it \x1b[2Jbetter."]
    said = [message["text"].partition(":")[0] for message in world.log("board-r")]
    assert [word for word in said if word in ("BLOCKED", "GOOD")] == ["BLOCKED", "GOOD"]
    assert "for good" in world.refusal("board", "resume", "r", "--max-rounds", 4)["error"]


def test_a_parallel_units_work_outlives_a_bound(board, agents, project, world):
    board.plan("a", "b")
    go = world.home / "go"
    agents.script("worker:a", done("a", "wrong\n", wait_for=go), done("a"))
    agents.script("worker:b", hang(files={"src/b.txt": "done early\n"}), edit({}))
    running = board.start("--worktrees", "--max-worker-attempts", 1)
    agents.hung()
    go.touch()
    follow(world, running.finish(3).out.splitlines()[-1])
    assert project.changes() == {"src/a.txt": "done\n", "src/b.txt": "done early\n"}


def test_max_tokens_bounds_the_calls_that_report_no_cost(board, agents, world):
    board.plan("a")
    ending = board.run("--max-tokens", 1000, code=3)
    assert "1,100 tokens, and --max-tokens is 1,000" in ending["reason"]
    assert ending["next"][-1]["command"] == "parley board resume r --max-tokens 2200"
    world.run("board", "resume", "r", "--max-tokens", 2200)
    assert board.roles() == ["coordinator", "critic", "worker:a", "reviewer"]


def test_a_model_given_to_resume_is_shown_and_lasts(board, agents, world):
    board.plan("a")
    agents.script("reviewer", rate_limit(), rate_limit(), good())
    assert "CONFINED BY" in board.start().finish(3).err
    resumed = world.run("board", "resume", "r", "--review-model", "opus", "--json", code=3)
    notes = [json.loads(line) for line in resumed.err.splitlines()]
    [roles] = [note["roles"] for note in notes if note["code"] == "run_roles"]
    assert {each["role"]: each["model"] for each in roles}["reviewer"] == "opus"
    board.ask("resume")
    assert ["--model=opus" in call.argv for call in agents.calls("reviewer")] == [False, True, True]


@pytest.mark.parametrize("mode", MODES)
def test_after_a_breach_a_new_run_starts_from_the_work(board, agents, project, world, mode):
    project.write(".env", "KEY=1\n")
    board.plan("a", "b")
    agents.script("worker:b", done("b", sh="echo KEY=2 > .env"))
    lines = board.start("--workers", 1, "--max-rounds", 2, *MODES[mode]).finish(3).out.splitlines()
    assert "for good" in world.refusal("board", "resume", "r", "--max-rounds", 4)["error"]
    assert "--max-rounds 2" in lines[-1]
    for unit in "ab":
        agents.script(f"worker:{unit}", edit({}))
    undoing = next(place for place, line in enumerate(lines) if "board undo" in line)
    for line in lines[undoing + 1 :]:
        follow(world, line)
    assert project.changes() == {"src/a.txt": "done\n", "src/b.txt": "done\n"}
    assert [run["state"] for run in world.run("board", "status", "--json").json] == [
        "BLOCKED",
        "GOOD",
    ]
    assert len(agents.calls("coordinator")) == 1


def test_a_worker_that_stops_is_quoted_and_can_be_advised(board, agents, world):
    board.plan("a")
    agents.script("worker:a", edit({}, say="STOPPED: Which\nformat?"), done("a"))
    lines = board.start("--max-worker-attempts", 1).finish(3).out.splitlines()
    assert "BLOCKED for now: The worker of unit a stopped: Which format?" in lines
    assert len(agents.calls("worker")) == 1
    follow(world, lines[-2].replace("TEXT", "Use CSV."))
    follow(world, lines[-1])
    assert "Use CSV." in agents.calls("worker")[1].stdin


def test_an_idle_workers_words_are_printed_when_its_attempts_run_out(board, agents):
    board.plan("a")
    agents.script("worker:a", edit({}, say="There is no python."))
    printed = board.start("--max-worker-attempts", 1).finish(3).out
    assert "  the worker said: There is no python.\n" in printed


@pytest.mark.parametrize(("name", "advised"), [("-a b.xml", "='-a b.xml'"), ("*", " PATTERN")])
def test_the_advice_declares_what_a_check_wrote_and_no_more(board, project, world, name, advised):
    project.write("report", f"echo > './{name}'\n")
    project.commit()
    board.plan("a", verify=["sh report"])
    advice = board.start().finish(3).out.splitlines()[-2]
    assert advice.endswith(f"parley board resume r --output{advised}")
    if name != "*":
        assert f"resumed: checks may write {name}\n" in follow(world, advice).out
        assert project.changes() == {"src/a.txt": "done\n"}
