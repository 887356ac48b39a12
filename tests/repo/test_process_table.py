"""Commands under the answers that psutil gives on macOS."""

import json
import os
import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from parley_client.harnesses import processes
from parley_client.harnesses.identity import session_of
from parley_client.harnesses.table import BY_NAME
from parley_client.repo import process_trees
from tests.repo.test_runner import python, run, survivors
from tests.support import until

QUESTIONS = [
    *("pids", "boot_time", "Process.__init__", "Process.parents", "Process.environ"),
    *("Process.status", "Process.ppid", "Process.create_time", "Process.name", "Process.cmdline"),
    *("Process.terminate", "Process.cwd"),
]
LEAVE = """
import subprocess
child = subprocess.Popen(["/bin/sleep", "300"], stdout=-3, stderr=-3, %s)
print(child.pid, file=open("pids", "w"))
"""
CLAUDE = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "cl"}
CODEX = {"CODEX_CI": "1", "CODEX_THREAD_ID": "cx"}
BOTH = [BY_NAME["codex"], BY_NAME["claude"]]


def fail(monkeypatch, question, error):
    def failing(*arguments, **options):
        raise error

    monkeypatch.setattr(f"psutil.{question}", failing)


@pytest.fixture
def hidden(monkeypatch):
    """As on macOS, `sleep` and `sh` show no variables."""
    real = psutil.Process.environ
    monkeypatch.setattr(
        psutil.Process, "environ", lambda self: {} if self.name() in ("sleep", "sh") else real(self)
    )


@pytest.fixture
def orphan():
    """Starts a `sleep` that is none of the command's."""
    started = []

    def start(directory, code=LEAVE % "start_new_session=True"):
        subprocess.run(python(code), cwd=directory, check=True)
        started.extend(survivors(directory))
        if psutil.Process(started[-1]).ppid() != 1:
            pytest.skip("orphans here do not go to process 1, as they do on macOS")
        return psutil.Process(started[-1])

    yield start
    for pid in started:
        if psutil.pid_exists(pid):
            for child in psutil.Process(pid).children():
                child.kill()
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("question", QUESTIONS)
async def test_no_failure_ends_a_command_or_spares_its_child(tmp_path, monkeypatch, question):
    with monkeypatch.context() as patch:
        fail(patch, question, SystemError("returned a result with an exception set"))
        done = await run(python(LEAVE % ""), tmp_path, grace=0.05)
    assert done.ok
    until(lambda: not survivors(tmp_path))


async def test_a_timeout_ends_a_command_that_cannot_be_seen(tmp_path, monkeypatch):
    for question in ("pids", "Process.__init__"):
        fail(monkeypatch, question, PermissionError(1, "sysctl"))
    assert (await run(["/bin/sleep", "300"], tmp_path, timeout=0)).timed_out


async def test_a_detached_program_of_apples_is_ended_and_no_stranger(tmp_path, hidden, orphan):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    here.mkdir()
    elsewhere.mkdir()
    stranger = orphan(elsewhere)
    with subprocess.Popen(["/bin/sleep", "300"], cwd=here, start_new_session=True) as users:
        try:
            assert (await run(python(LEAVE % "start_new_session=True"), here, grace=0.05)).ok
            assert users.poll() is None
        finally:
            users.kill()
    assert survivors(here) == [] and survivors(elsewhere) == [stranger.pid]


@pytest.mark.parametrize(("begins", "ended"), [(-9, 0), (-2, 1), (5, 0)])
def test_after_a_kill_only_a_stray_from_the_commands_time_is_ended(
    tmp_path, hidden, orphan, begins, ended
):
    began = orphan(tmp_path).create_time() + begins
    record = {"seen": [], "strays": [str(tmp_path.resolve()), began, began + 4]}
    (tmp_path / "PARLEY_TREE_0.json").write_text(json.dumps(record))
    assert process_trees.end_recorded(tmp_path) == ended


def strays_ended(directory):
    record = {"seen": [], "strays": [str(directory.resolve()), 0, None]}
    (directory / "PARLEY_TREE_0.json").write_text(json.dumps(record))
    return process_trees.end_recorded(directory)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does hide them")
def test_where_no_variables_are_hidden_nothing_is_ended_on_a_guess(tmp_path, orphan):
    orphan(tmp_path, LEAVE % "start_new_session=True, env={}")
    assert strays_ended(tmp_path) == 0


def test_a_job_of_a_shell_that_is_still_open_is_no_stray(tmp_path, hidden):
    job = ["/bin/sh", "-c", "(/bin/sleep 300 & echo $! >pids); echo; read line"]
    with subprocess.Popen(job, cwd=tmp_path, stdin=-1, stdout=-1, start_new_session=True) as shell:
        shell.stdout.readline()
        try:
            assert strays_ended(tmp_path) == 0
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def test_a_script_that_runs_a_program_of_the_users_is_no_stray(tmp_path, hidden, orphan):
    program = shlex.join(python("import time; open('up', 'w'); time.sleep(300)"))
    script = repr(["/bin/sh", "-c", f"{program}; :"])
    orphan(tmp_path, (LEAVE % "start_new_session=True").replace('["/bin/sleep", "300"]', script))
    until((tmp_path / "up").exists)
    assert strays_ended(tmp_path) == 0


@pytest.mark.parametrize("question", ["terminal", "net_connections", "children"])
def test_in_doubt_a_process_is_no_stray(tmp_path, hidden, orphan, monkeypatch, question):
    orphan(tmp_path)
    with monkeypatch.context() as patch:
        fail(patch, f"Process.{question}", psutil.AccessDenied())
        assert strays_ended(tmp_path) == 0
    assert strays_ended(tmp_path) == 1


async def test_a_group_that_was_seen_to_end_is_not_signalled(tmp_path, monkeypatch):
    """Its number may be a stranger's by the time that the other processes have ended."""
    sent, real = [], os.killpg
    monkeypatch.setattr(os, "killpg", lambda *both: sent.append(both[1]) or real(*both))
    code = (LEAVE % "start_new_session=True").replace(
        '["/bin/sleep", "300"]', repr(python("import time; time.sleep(300)"))
    )
    assert (await run(python(code), tmp_path)).ok
    assert survivors(tmp_path) == [] and signal.SIGKILL not in sent


def ancestry(monkeypatch, *ancestors):
    """Each is a name, a command and an environment."""
    for name, value in (CLAUDE | CODEX).items():
        monkeypatch.setenv(name, value)
    fakes = [
        SimpleNamespace(name=lambda n=name: n, cmdline=command.split, environ=env.copy)
        for name, command, env in ancestors
    ]
    monkeypatch.setattr(psutil.Process, "parents", lambda self: fakes)


@pytest.mark.parametrize("visible", [CODEX, {}], ids=["shown", "hidden"])
def test_the_inner_harness_is_found_behind_apples_shells(monkeypatch, visible):
    shell, claude = ("zsh", "/bin/zsh -c", {}), ("2.1.0", "claude -p", visible)
    ancestry(monkeypatch, shell, claude, shell, ("codex", "codex", {"HOME": "/"}))
    assert processes.innermost(BOTH, session_of).name == "claude"
    assert processes.arguments_of(BY_NAME["claude"]) == ["claude", "-p"]


@pytest.mark.parametrize("error", [PermissionError(1, "sysctl"), SystemError()], ids=repr)
@pytest.mark.parametrize("question", QUESTIONS)
def test_no_failure_ends_the_search_for_a_harness(monkeypatch, question, error):
    for name, value in (CLAUDE | CODEX | {"CODEX_SANDBOX_NETWORK_DISABLED": "1"}).items():
        monkeypatch.setenv(name, value)
    # Whoever runs the tests may be inside a harness.
    monkeypatch.setattr(psutil.Process, "parents", lambda self: [self])
    monkeypatch.setattr(psutil.Process, "environ", lambda self: dict(os.environ))
    fail(monkeypatch, question, error)
    assert processes.innermost(BOTH, session_of).name == "codex"
    assert processes.arguments_of(BY_NAME["claude"]) == []
    assert processes.started_by(os.getpid(), 0) in (None, False)
