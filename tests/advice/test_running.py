"""Every command that Parley advises runs, in a person's shell, which has no harness's variables."""

import re
import shlex

import pytest

from parley_client.cli.main import split
from parley_client.cli.output import Output
from parley_client.cli.parser import parser_for
from tests.advice.finding import advice, advice_in
from tests.board import sample
from tests.support import until
from tests.team.crew import can_run, crew_in
from tests.terminals import terminal

ADVICE = advice()
# In place of a person's answer, and of a change to this machine's services.
ADDED = {"setup": ["--yes"], "daemon install": ["--dry-run"]}
SLOW = ("board", "lane", "daemon start", "daemon restart", "doctor", "watch", "setup", "team")


def prepare(request, line):
    """A scene in which the advice could have been given. Returns the directory to run it in."""
    world = request.getfixturevalue("world")
    world.join("a", "b")
    needs_task = line.startswith("tasks") or "--done" in line
    world.send("a", "b", "Hello", *(["--task"] if needs_task else []))
    if line.startswith("board"):
        board = request.getfixturevalue("board")
        board.plan("a")
        board.run()
    elif line.startswith("lane"):
        project = request.getfixturevalue("project")
        if "--gate" not in line:
            if line == "lane requeue":
                project.git("clone", "--bare", ".", world.home / "remote")
                project.git("remote", "add", "origin", world.home / "remote")
            world.run("lane", "init", "--gate", "true", cwd=project.path)
            project.commit()
            project.git("switch", "-c", "fix")
            project.write("new", "work")
            project.git("add", ".")
            project.git("commit", "-m", "Work\n\nProvenance: a test")
            project.git("switch", "main")
            world.run("lane", "reserve", "new", "--as", "b", cwd=project.path)
        if line.startswith(("lane cancel", "lane review")):
            world.run("lane", "submit", "fix", "--as", "a", cwd=project.path)
        return project.path
    return world.home


def follow_for_a_team(request, words):
    world = request.getfixturevalue("world")
    if words[0] == "attach" and not can_run():
        pytest.skip("needs tmux")
    with crew_in(world, request.getfixturevalue("project").path) as crew:
        (world.home / "crash").touch()  # So that `run` returns.
        if words[0] != "attach":
            crew.hide_tmux()
        roles = "c=pi" if words[0] == "add" else "b=pi,c=pi"
        crew.run("up", "--yes", "--channel=c", f"--roles={roles}")
        if words[0] == "attach":
            with terminal(world, "parley", "team", *words):
                until(lambda: crew.tmux("list-clients"))
        else:
            asks = words[0] in ("up", "add", "restart")
            crew.run(*words, *["--dry-run"] * asks, code=7 if words[0] == "run" else 0)


def follow(request, line, env=None):
    if line.startswith("team"):
        follow_for_a_team(request, shlex.split(line)[1:])
        return
    world, cwd = request.getfixturevalue("world"), prepare(request, line)
    words = shlex.split(line)
    words += next((more for start, more in ADDED.items() if line.startswith(start)), [])
    if line.startswith("board run"):  # Its options are in a table, which `advice` cannot read.
        project = request.getfixturevalue("board").project
        words += ["--project", project, "--allow-dirty", "--dry-run"]
    if words[0] == "watch":
        with terminal(world, "parley", *words) as window:
            if words == ["watch"]:  # It opens on the team.
                window.expect("unknown")
                window.type("]")
            window.expect("Hello")
            window.type("q")
            until(lambda: window.process.poll() is not None)
            assert window.process.returncode == 0
    elif "--follow" in words:
        assert b"#1" in world.start(*words).process.stdout.readline()
    elif "--watch" in words:
        assert b"Holding the lane" in world.start(*words, cwd=cwd).process.stderr.readline()
    elif words[0] in ("setup", "doctor"):  # They look at how they were started.
        world.start(*words).finish()
    else:
        world.run(*words, cwd=cwd, env=env)


@pytest.mark.parametrize(
    "line",
    [
        pytest.param(line, marks=[pytest.mark.faults] if line.startswith(SLOW) else [])
        for line in ADVICE
    ],
)
def test_it_runs(request, line):
    print("Advised in", *ADVICE[line])
    # Their text is pasted into an agent, whose role is then new.
    for_agents = {"cli/messaging/prompt.py", "viewer/stuck.py"}
    if line.startswith("join") and for_agents.issuperset(ADVICE[line]):
        follow(request, line.replace("--as b", "--as new"), {"PI_SESSION_ID": "s1"})
    elif line in ("inbox", "prompt"):  # Only a session that holds a role is told to run these.
        follow(request, line, {"PARLEY_ID": "b"})
    else:
        follow(request, line)


def test_the_slow_ones_parse_also_in_the_plain_suite():
    slow = [line for line in ADVICE if line.startswith(SLOW)]
    assert "board resume r" in slow
    for words, arguments in map(split, map(shlex.split, slow)):
        parser_for(words, Output(json=False)).parse(arguments)


@pytest.mark.parametrize(
    "source",
    [
        'note("Try `parley deamon start`.")',
        'note(f"See: parley messages log {channel} --tail")',
        'note(f"See: parley messages show {channel} {unheard_of}")',
        'note("Run: parley join CHANNEL --as ROLE")',
        'command("join", channel, role=OPERATOR)',
        'command_lines.command("members list")',
        "run.recv_line(0, forever=True)",
        'Fix("Run:", {"channel": name, "everyone": True}, "leave")',
    ],
)
def test_new_advice_that_does_not_run_is_caught(request, source):
    [line] = advice_in("new.py", source)
    with pytest.raises(AssertionError, match="exit 1"):
        follow(request, line)


def run_printed(world, text, **options):
    """Run each command in `text`, exactly as it stands there."""
    lines = re.findall(r"parley (.+?)(?:, then |$)", text, re.M)
    assert lines, text
    for line in lines:
        world.run(*shlex.split(line), **options)


@pytest.mark.parametrize(
    "line",
    [
        "recv new --as b --last-seen 0",
        "send new --as b --to a -m x",
        "recv c --as b --last-seen 0",
        "recv c --as a --sid other --last-seen 0",
        "recv c --as agent --last-seen 0",
        "members remove c a --as a",
    ],
)
def test_the_fix_for_a_refusal_works_as_printed(world, line):
    world.join("a")
    world.run("join", "c", "--as", "agent", env={"PI_SESSION_ID": "s1"})
    error = world.run(*line.split(), code=1).err
    assert "ROLE" not in error
    run_printed(world, error)


def test_an_agent_is_not_advised_to_give_up_its_notices(world):
    env = {"PI_SESSION_ID": "s1"}
    error = world.run("recv", "c", "--as", "b", "--last-seen", 0, env=env, code=1).err
    assert error.endswith(": parley join c --as b\n")


def test_an_empty_store_says_how_to_begin(world):
    run_printed(world, world.run("channels", "list").err)


@pytest.mark.faults
def test_a_producer_can_join_the_lanes_channel(request, world):
    cwd = prepare(request, "lane")
    run_printed(world, world.run("lane", "submit", "fix", "--as", "b", cwd=cwd).err)


@pytest.mark.faults
def test_an_operator_can_advise_a_run(board, world):
    board.plan("a")
    flags = ("--project", board.project, "--trusted-task", "--run-id", "r")
    run_printed(world, world.run("board", "run", sample.TASK, *flags).err)
    assert world.log("board-r")[-1]["from"] == "operator"
