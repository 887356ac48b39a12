"""Any agent in any role, and what a run makes of its failures, its costs and its changes."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.board import sample
from tests.board.fakes import answer, assign, bad, good, hang, http_error, outage
from tests.board.running import MODES, done

pytestmark = pytest.mark.slow


def resume(board, *flags, code=0):
    return board.world.run("board", "resume", "r", "--json", *flags, code=code).json[-1]


@pytest.mark.parametrize("program", ["claude", "codex", "pi", "opencode"])
def test_one_agent_takes_every_role_and_each_call_is_counted_once(board, agents, program):
    agents.install(program)
    board.plan("a")
    agents.script("worker:a", done("a", "wrong\n"), outage(), done("a"))
    if program in ("pi", "opencode"):
        fenced = f"Fine.\n```json\n{json.dumps(good()['answer'])}\n```"
        agents.script("reviewer", answer("It is fine."), answer(fenced))
    assert (
        "could not reach its provider" in board.run(f"--worker-agent={program}", code=3)["reason"]
    )
    assert resume(board)["result"] == "GOOD"
    assert [call.resumed for call in agents.calls("worker")] == [False, True, True]
    for words in ("fits this JSON schema", "did not answer with one JSON object"):
        assert (words in agents.calls("reviewer")[-1].stdin) == (program in ("pi", "opencode"))
    spent = board.ask("show")["spent"]["worker"]
    assert (spent["inputTokens"], spent["cost"]) == (2000, None if program == "codex" else 0.02)


def test_each_failure_of_a_provider_pauses_and_uses_no_attempt(board, agents):
    board.plan("a")
    failures = {503: "Check the network", 402: "Add credit", 404: "another --worker-model"}
    steps = [http_error(status, words="its very words") for status in failures]
    agents.script("worker:a", *steps)
    flags = ("--max-worker-attempts=1", "--worker-model=o3")
    endings = [board.run(*flags, code=3), resume(board, code=3), resume(board, code=3)]
    for ending, advice in zip(endings, failures.values(), strict=True):
        assert "its very words" in ending["reason"] and advice in ending["reason"]
    (agents.bin / "codex").write_text("#!/no/such/interpreter\n")
    assert "could not start" in resume(board, code=3)["reason"]
    agents.script("worker:a", done("a"))
    assert resume(board, "--worker-agent=claude")["result"] == "GOOD"
    calls = [(call.model, call.resumed) for call in agents.calls("worker")]
    assert calls == [("o3", False), ("o3", True), ("o3", True), ("fable", False)]


def test_a_refused_default_falls_back_once_but_a_chosen_model_pauses(board, agents):
    board.plan("a")
    agents.refuse("fable", "gpt-5.6-terra")
    agents.script("critic", outage(), good())
    board.run("--worker-model=gpt-5.6-terra", code=3)
    assert "was refused its model" in resume(board, code=3)["reason"]
    assert resume(board, "--worker-model=default")["result"] == "GOOD"
    assert [(call.role, call.model) for call in agents.calls()] == [
        ("coordinator", "fable"),
        ("coordinator", "default"),
        ("critic", "default"),
        ("critic", "default"),
        ("worker:a", "gpt-5.6-terra"),
        ("worker:a", "default"),
        ("reviewer", "default"),
    ]
    assert "could not use the model fable" in board.world.run("board", "show", "r").out


def test_a_budget_reached_within_a_call_can_be_raised(board, agents):
    board.plan("a")
    agents.script("worker:a", done("a", cost=2), done("a"))
    flags = ("--max-cost=1", "--worker-agent=claude", "--max-worker-attempts=1")
    assert "--max-cost" in board.run(*flags, code=3)["reason"]
    assert resume(board, "--max-cost=3")["result"] == "GOOD"
    assert board.ask("show")["spent"]["worker"]["cost"] == pytest.approx(2.01)


def test_a_model_with_no_price_is_named_once(board, agents):
    agents.install("pi")
    board.plan("a")
    agents.script("critic", good(cost=0))
    agents.script("reviewer", good(cost=0))
    board.run("--max-cost=1", "--worker-agent=pi")
    steps = json.dumps(board.ask("show")["steps"])
    assert steps.count("reported no cost") == 1


@pytest.mark.parametrize(
    ("role", "mode", "script", "named"),
    [
        ("coordinator", "shared", "echo mine >notes.md", "notes.md"),
        ("coordinator", "worktrees", "echo >notes.md", "notes.md"),
        ("critic", "shared", "echo KEY=1 >.env", ".env"),
        ("critic", "shared", "git config core.hooksPath x", "core.hookspath"),
        ("triage", "shared", "git checkout -q -b other", "HEAD moved"),
        ("reviewer", "worktrees", "echo >>README.md", "README.md"),
    ],
)
def test_a_reader_that_changes_its_tree_voids_its_answer(board, agents, role, mode, script, named):
    board.plan("a")
    agents.script("reviewer", bad("a", "src/a.txt"))
    steps = {"coordinator": answer(sample.contract("a")), "triage": assign("a")}
    agents.script(role, steps.get(role, good()) | {"sh": script})
    reason = board.run(*MODES[mode], code=3)["reason"]
    assert "answer is void" in reason and named.lower() in reason.lower()
    state = "BLOCKED" if mode == "worktrees" or "git config" in script else "paused"
    assert (board.ask("status")["state"], board.roles()[-1]) == (state, role)
    if state == "paused":
        assert named in board.refusal("resume")["error"]


def test_readers_in_worktrees_see_none_of_the_user_s_saves(board, agents, project):
    board.plan("a")
    save = f"test ! -e notes.md; echo more >>{project.path}/notes.md"
    agents.script("coordinator", answer(sample.contract("a"), sh=save))
    agents.script("critic", good(sh=save))
    agents.script("reviewer", good(sh=f"./check a; {save}"))
    assert board.run("--worktrees")["result"] == "GOOD"
    assert project.read("notes.md") == "more\n" * 3
    assert project.path not in [Path(call.cwd) for call in agents.calls()]


def test_a_reviewer_hears_what_came_before_and_no_reason_is_json(board, agents):
    board.plan(sample.unit("a", scope=["src/"]), verify=["./check b"])
    fixed = {"src/b.txt": "done\n"}
    agents.script("worker:a", done("a"), answer("", files=fixed), done("a", "done well\n"))
    agents.script("triage", assign("a"))
    agents.script("reviewer", bad("a", "src/a.txt", "It is sloppy."), good("Name it better."))
    board.run()
    first, second = (call.stdin for call in agents.calls("reviewer"))
    assert "It is sloppy." in second and "It is sloppy." not in first
    assert "already failed" in first
    assert "src/b.txt is not done" in agents.calls("worker")[1].stdin
    shown = board.world.run("board", "show", "r").out
    assert "Name it better." in shown and "{" not in shown


def test_agents_import_their_own_tree_s_code(board, agents, project, world):
    project.write("lib/shop.py", "")
    project.write(".gitignore", "__pycache__/\n")
    project.commit()
    venv = world.home / "venv"
    world.spawn(sys.executable, "-m", "venv", "--without-pip", venv).finish()
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "editable.pth").write_text(f"{project.path}/lib\n")
    world.env["PATH"] = os.pathsep.join([str(venv / "bin"), world.env["PATH"]])
    seen = world.home / "seen"
    look = f"python3 -c 'import shop; print(shop.__file__)' >>{seen}"
    board.plan("a")
    agents.script("worker:a", done("a", sh=look))
    agents.script("critic", good(sh=look))
    agents.script("reviewer", good(sh=look))
    board.run("--worktrees")
    trees = [call.cwd for role in ("critic", "worker", "reviewer") for call in agents.calls(role)]
    assert seen.read_text().splitlines() == [f"{tree}/lib/shop.py" for tree in trees]


def test_a_killed_worker_s_placeholders_are_not_taken_for_its_changes(board, agents, project):
    board.plan("a")
    agents.script("worker:a", hang(sh="touch .mcp.json; chmod 444 .mcp.json"), done("a"))
    running = board.start("--worker-agent=claude")
    agents.hung()
    running.process.kill()
    running.process.wait()
    assert resume(board, "--worker-agent=codex")["result"] == "GOOD"
    assert list(project.changes()) == ["src/a.txt"]
