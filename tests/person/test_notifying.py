"""The daemon reaches the person."""

import json
import os
import subprocess

import psutil
import pytest
import trio

from parley_client.admin import notifying
from parleyd import notifier
from tests.person.phone import Phone, Worker, configure
from tests.setup.helpers import program
from tests.support import MAC, until

HOSTILE = '-u "$(touch ran)" <b>&\\074 é" & (do shell script "touch ran")'


def ask(world, text):
    return world.call("send", "c", "--as", "lead", "--to", "human", f"-m={text}")


def test_mail_is_told_once_also_across_restarts(world):
    phone = Phone(world)
    world.join("lead")
    old = {"ts": "2020-01-01T00:00:00Z", "from": "lead", "text": "Old?", "to": ["human"]}
    (world.channels / "c.jsonl").write_text(json.dumps(old) + "\n")
    world.start_daemon()
    ask(world, HOSTILE)
    text = f"lead on c (#2): {HOSTILE}"
    assert phone.next() == {"event": "mail", "channel": "c", "role": "lead", "text": text}
    world.daemon.kill()
    world.daemon.wait()
    ask(world, "One?")
    ask(world, "Two?")
    world.start_daemon()
    assert phone.next()["text"] == "lead on c (#3): One?\nlead on c (#4): Two?"


@pytest.mark.slow
def test_a_role_that_stays_blocked_and_a_holder_that_is_killed(world):
    phone = Phone(world)
    lead, worker = Worker(world, "lead"), Worker(world)
    world.start_daemon()
    lead.role.send("w", task=True)
    worker.has_been("blocked", 28)
    assert phone.next()["event"] == "blocked"
    worker.set_state("killed")
    gone = phone.next()
    assert (gone["event"], gone["channel"], gone["role"]) == ("gone", "c", "w")
    assert lead.notice() == (2, "lead", 1)


@pytest.mark.slow
def test_the_desktop_is_the_default_and_a_new_setting_needs_no_restart(world):
    shown, log = world.home / "shown", world.home / "parleyd.log"
    program(world, notifying.DESKTOP_PROGRAM, 'printf "%s\\n" "$@" > ~/new; mv ~/new ~/shown')
    world.env["PATH"] = os.pathsep.join([str(world.home / "bin"), world.env["PATH"]])
    world.join("lead")
    world.start_daemon()
    ask(world, "<b>C:\\new</b>")
    until(shown.exists)
    body = "<b>C:\\new</b>" if MAC else "&lt;b&gt;C:\\\\new&lt;/b&gt;"
    assert shown.read_text().splitlines()[-2:] == ["Parley", f"lead on c (#1): {body}"]
    configure(world, command=["sh", "-c", "cat; exit 3"])
    ask(world, "The secret?")
    until(lambda: "sh exited with 3" in log.read_text())
    assert "secret" not in log.read_text()


@pytest.mark.slow
def test_a_command_that_hangs_holds_up_neither_the_next_nor_a_stop(world):
    pids = world.home / "pids"
    pids.touch()
    configure(world, command=["sh", "-c", "echo $$ >> ~/pids; exec sleep 600"])
    world.join("lead")
    world.start_daemon()
    for count in (1, 2):
        ask(world, "Well?")
        until(lambda count=count: pids.read_text().count("\n") == count)
    assert all(psutil.pid_exists(int(pid)) for pid in pids.read_text().split())
    assert world.stop_daemon() == 0
    assert not any(psutil.pid_exists(int(pid)) for pid in pids.read_text().split())


async def test_a_slow_command_is_ended_with_its_children(tmp_path, mock_clock, caplog):
    os.mkfifo(held := tmp_path / "held")
    call = notifying.Call(["sh", "-c", 'sleep 600 > "$0" & wait', str(held)])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(notifier.run_command, call)
        reader = await trio.to_thread.run_sync(held.open)
        mock_clock.autojump_threshold = 0
    with reader:
        assert reader.read() == ""  # It ends only once the child has.
    assert "sh was ended after 30 s" in caplog.text


async def test_a_command_that_cannot_be_run_is_logged(tmp_path, caplog):
    await notifier.run_command(notifying.Call([str(tmp_path / "absent")], b"The secret?"))
    assert "No such file" in caplog.text and "secret" not in caplog.text


def test_text_is_no_part_of_the_applescript(monkeypatch):
    monkeypatch.setattr(notifying, "DESKTOP_PROGRAM", "osascript")
    monkeypatch.setattr(notifying, "program", lambda settings: "/usr/bin/osascript")
    call = notifying.call_for(notifying.Settings(), notifying.Notification("", "", "", HOSTILE))
    *script, title, text = call.words
    assert (title, text) == ("Parley", HOSTILE) and "touch" not in " ".join(script)


def test_turned_off_it_runs_nothing(world, monkeypatch):
    monkeypatch.setenv("PARLEY_CONFIG", str(world.config))
    news = notifying.Notification("mail", "c", "lead", "Well?")
    for enabled in (True, False):
        configure(world, enabled=enabled, command=["cat"])
        assert bool(notifying.call_for(notifying.read_settings(), news)) == enabled


def test_no_test_finds_the_real_desktop_program(world):
    for name in ("notify-send", "osascript"):
        found = subprocess.check_output(["sh", "-c", f"command -v {name}"], env=world.env)
        assert b"no_desktop" in found
