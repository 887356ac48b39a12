import os
import sys

import psutil
import pytest
import trio
import trio.testing

from parley_client.repo import environments, process_trees, runner
from tests.support import REPOSITORY, TIMEOUT, until

# Ignores TERM, and so do its children: one plain, one with no environment, one that leaves the
# session and its parent, and with "all" one that has neither the environment nor the session.
STUBBORN = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
def start(**options):
    return subprocess.Popen(["/bin/sleep", "300"], **options).pid
pids = [os.getpid(), start(), start(env={})]
reader, writer = os.pipe()
if not os.fork():
    os.write(writer, b"%d" % start(start_new_session=True))
    os._exit(0)
pids.append(int(os.read(reader, 20)))
if sys.argv[1] == "all":
    pids.append(start(env={}, start_new_session=True))
with open("draft", "w") as file:
    print(*pids, file=file)
os.rename("draft", "pids")
if sys.argv[1] == "all":
    time.sleep(300)
"""


def python(code, *arguments):
    return [sys.executable, "-S", "-c", code, *arguments]


async def run(argv, cwd, **options):
    return await runner.run(argv, cwd=cwd, **({"env": {}, "timeout": TIMEOUT} | options))


def survivors(directory):
    alive = []
    for pid in map(int, (directory / "pids").read_text().split()):
        try:
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                alive.append(pid)
        except psutil.NoSuchProcess:
            pass
    return alive


async def test_arguments_are_literal_and_input_is_closed(tmp_path):
    code = "import sys; print(sys.argv[1], repr(sys.stdin.read())); sys.exit('no')"
    done = await run(python(code, "$(x); *"), tmp_path)
    assert (done.code, done.stdout, done.stderr) == (1, b"$(x); * ''\n", b"no\n")
    assert not (done.ok or done.timed_out or done.truncated)


async def test_large_input_and_capped_output(tmp_path):
    data = b"start" + b"." * 3_000_000 + b"end"
    done = await run(["/bin/cat"], tmp_path, stdin=data, limit=10)
    assert done.stdout == b"start\n[2999998 bytes left out]\n..end"
    assert done.ok and done.truncated
    assert (await run(python("pass"), tmp_path, stdin=data)).ok


async def test_a_program_that_cannot_start(tmp_path):
    (tmp_path / "plain").touch()
    missing = await run(["./missing"], tmp_path, records=tmp_path / "records")
    assert missing.code == 127 and b"./missing" in missing.stderr
    assert (await run(["./plain"], tmp_path)).code == 126
    assert os.listdir(tmp_path / "records") == []


async def test_nothing_outlives_a_normal_exit(tmp_path):
    done = await run(python(STUBBORN, "exit"), tmp_path, grace=0.05)
    assert done.ok and survivors(tmp_path) == []


@pytest.mark.parametrize("ending", ["timeout", "cancellation"])
async def test_nothing_outlives_an_early_end(tmp_path, mock_clock, ending):
    results = []

    async def supervise():
        results.append(await run(python(STUBBORN, "all"), tmp_path, grace=0.05))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(supervise)
        await trio.to_thread.run_sync(until, (tmp_path / "pids").exists)
        await trio.testing.wait_all_tasks_blocked(0.05)
        assert len(survivors(tmp_path)) == 5
        if ending == "timeout":
            mock_clock.jump(TIMEOUT + 1)
        else:
            nursery.cancel_scope.cancel()
    assert survivors(tmp_path) == []
    assert [done.timed_out for done in results] == ([True] if ending == "timeout" else [])


def test_the_next_run_ends_what_a_killed_one_left(world, tmp_path):
    owner = (
        "import functools, pathlib, sys, trio\n"
        "from parley_client.repo.runner import run\n"
        "here = pathlib.Path.cwd()\n"
        "trio.run(functools.partial(run, sys.argv[1:], cwd=here, env={}, timeout=90, records=here))"
    )
    argv = (sys.executable, "-c", owner, *python(STUBBORN, "all"))
    process = world.spawn(*argv, cwd=tmp_path, env={"PYTHONPATH": REPOSITORY}).process
    until((tmp_path / "pids").exists)
    leader = survivors(tmp_path)[0]
    until(lambda: any(f"[{leader}," in each.read_text() for each in tmp_path.glob("*.json")))
    process.kill()
    process.wait()
    assert process_trees.end_recorded(tmp_path, grace=0.05) == 5
    assert survivors(tmp_path) == [] and not list(tmp_path.glob("*.json"))


def test_a_reused_pid_is_left_alone(world, tmp_path):
    stranger = world.spawn("sleep", 300).process
    (tmp_path / "PARLEY_TREE_0.json").write_text(f"[[{stranger.pid}, 0.5]]")
    (tmp_path / "PARLEY_TREE_1.json").write_text("[[1")
    assert process_trees.end_recorded(tmp_path) == 0
    assert stranger.poll() is None


def test_a_command_gets_no_secret_and_no_injection(tmp_path):
    plain = dict.fromkeys(["PATH", "HOME", "VIRTUAL_ENV", "TOKENIZERS_PARALLELISM", "LANG"], "x")
    names = (
        "GITHUB_TOKEN my_password OPENAI_API_KEY SSH_AUTH_SOCK AWS_PROFILE LD_PRELOAD BASH_ENV "
        "NODE_OPTIONS PYTHONPATH PYTEST_ADDOPTS GIT_DIR CLAUDECODE CODEX_THREAD_ID PARLEY_ID"
    )
    inherited = plain | dict.fromkeys(names.split(), "x") | {"DB": "pg://user:word@host/db"}
    expected = plain | {"PYTHONPYCACHEPREFIX": str(tmp_path)}
    assert environments.for_command(tmp_path, inherited) == expected


def test_an_agent_keeps_its_credentials_but_not_our_identity():
    own = [
        "PATH",
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CODEX_HOME",
        "AWS_SESSION_TOKEN",
    ]
    ours = (
        "CLAUDECODE CLAUDE_PID CLAUDE_CODE_SESSION_ID CLAUDE_CODE_MESSAGING_SOCKET PI_SESSION_ID "
        "CLAUDE_CODE_MESSAGING_TOKEN CLAUDE_CODE_CHILD_SESSION CODEX_THREAD_ID PARLEY_ID GIT_DIR"
    )
    assert list(environments.for_agent(dict.fromkeys(own + ours.split(), "x"))) == own
