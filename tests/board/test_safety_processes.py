"""What commands and agents are given, and what they leave running."""

import json
import signal
import subprocess
import sys

import pytest

from parley_client.board.settings import BOUNDS
from tests.board import sample
from tests.board.fakes import edit, hang
from tests.board.safety import DONE, Trial, survivors

STUBBORN = "trap '' TERM; sleep 600 & echo $! >> $HOME/pids"


@pytest.fixture
def board(world, agents, project):
    return Trial(world, agents, project)


@pytest.fixture
def short_timeouts(monkeypatch):
    """The least that a user may choose would cost each test 30 s."""
    for name in ("role_timeout", "command_timeout"):
        monkeypatch.setitem(BOUNDS, name, BOUNDS[name]._replace(low=1))


def left_behind(world):
    pids = list(map(int, (world.home / "pids").read_text().split()))
    assert pids
    return survivors(pids)


def test_a_check_gets_literal_arguments_no_input_and_no_secrets(board, agents, world):
    board.verify_with('printf "%s\\n" "$@" > $HOME/args; cat > $HOME/input; env > $HOME/env')
    board.contract["units"][0]["verify"] = ["./probe src/* '$HOME; x' 'a b'"]
    hidden = dict.fromkeys(["GITHUB_TOKEN", "OPENAI_API_KEY", "NODE_OPTIONS", "BASH_ENV"], "HIDDEN")
    running = board.start(env=hidden | {"PLAIN": "kept"}, stdin=subprocess.PIPE)
    running.finish(0, stdin=b"typed\n")
    assert (world.home / "args").read_text() == "src/*\n$HOME; x\na b\n"
    assert (world.home / "input").read_text() == ""
    assert "PLAIN=kept" in (world.home / "env").read_text()
    assert "HIDDEN" not in (world.home / "env").read_text()
    assert agents.calls("worker")[0].env["OPENAI_API_KEY"] == "HIDDEN"


def test_a_flood_of_output_is_capped_and_keeps_its_end(board, agents):
    board.verify_with("yes | head -c 20000000; echo THE-END; exit 1")
    board.blocked()
    assert max(len(json.dumps(gate)) for gate in board.evidence("gate")) < 300_000
    retry = agents.calls("worker")[1].stdin
    assert "THE-END" in retry
    assert len(retry) < 300_000


def test_a_passing_check_leaves_no_process(board, world):
    board.verify_with(STUBBORN)
    board.good()
    assert left_behind(world) == []


@pytest.mark.slow
def test_a_check_that_overruns_is_red_and_leaves_no_process(board, world, short_timeouts):
    board.verify_with(f"{STUBBORN}; trap 'exit 0' TERM; wait")
    board.blocked("--command-timeout=2", "--max-worker-attempts=1")
    assert left_behind(world) == []


@pytest.mark.slow
def test_an_agent_that_ignores_term_does_not_survive_its_timeout(board, agents, short_timeouts):
    agents.script("worker", hang(files=DONE))
    assert "--role-timeout (3 s)" in board.blocked("--role-timeout=3", "--max-worker-attempts=1")
    assert survivors(agents.hung()) == []
    assert not agents.calls("reviewer")


@pytest.mark.slow
def test_a_worker_that_waits_out_its_time_uses_no_attempt(board, agents, short_timeouts):
    agents.script("worker", hang(), edit(DONE))
    assert "changed nothing" in board.paused("--role-timeout=3", "--max-worker-attempts=1")
    board.resume("--role-timeout=60")


@pytest.mark.slow
def test_an_agent_that_ignores_term_does_not_survive_a_resume(board, agents, world):
    agents.script("worker", hang(), edit(DONE))
    running = board.start()
    pids = agents.hung()
    running.process.kill()
    running.finish(-signal.SIGKILL)
    assert survivors(pids) == pids
    world.run("board", "resume", "r")
    assert survivors(pids) == []


def test_a_worktree_s_check_never_runs_the_project_s_own_code(board, agents, project, world):
    project.write("lib/part.py", "WORKS = True\n")
    project.write("probe.py", "import part\nassert part.WORKS, 'it is broken'\n")
    project.commit()
    venv = world.home / "venv"
    world.spawn(sys.executable, "-m", "venv", "--without-pip", venv).finish()
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "editable.pth").write_text(f"{project.path}/lib\n")
    check = [f"{venv}/bin/python probe.py"]
    board.contract = sample.contract(sample.unit("a", scope=["lib/**"], verify=check), verify=check)
    agents.script("worker", edit({"lib/part.py": "WORKS = False\n"}))
    board.blocked("--worktrees", "--max-worker-attempts=1")
    assert "it is broken" in json.dumps(board.evidence("gate"))
    assert project.changes() == {}
