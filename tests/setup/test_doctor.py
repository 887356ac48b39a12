"""Each finding of `parley doctor`, and its fix."""

import fcntl
import shlex
import subprocess

import pytest

from tests.person.phone import configure
from tests.setup.helpers import (
    CONFIG,
    SETTINGS,
    program,
    run_unprivileged,
    save,
    set_up,
    snapshot,
)
from tests.support import BIN

pytestmark = pytest.mark.in_process


def problems(world, check, code=0, **options):
    findings = world.run("doctor", "--json", code=code, **options).json
    return [each for each in findings if each["check"] == check and each["status"] != "ok"]


@pytest.mark.real_processes
def test_all_is_well_and_nothing_is_changed(world):
    program(world, "codex", "echo codex-cli 9.1.0")
    set_up(world)
    configure(world, command=["/bin/cat"])
    world.join("a", "b")
    world.send("a", "b", "Hello.")
    before = snapshot(world)
    assert "warning daemon: Not running" in (text := world.run("doctor").out)
    assert "fix: parley daemon start" in text
    assert snapshot(world) == before
    world.start_daemon()
    findings = world.run("doctor", "--json").json
    checks = ["version", "config", "store", "locks", "lines", "mail", "team"]
    checks += ["daemon", "notify", "codex"]
    assert [(f["check"], f["status"], f["fix"]) for f in findings] == [
        (check, "ok", None) for check in checks
    ]
    assert findings[-1]["detail"] == "Codex 9.1.0 is set up."


def test_a_missing_store_and_one_that_is_open_to_others(world):
    world.env["PARLEY_HOME"] = store = world.home / "it's mine"
    assert [each["fix"] for each in problems(world, "store")] == ["parley setup"]
    set_up(world)
    store.chmod(0o755)
    [finding] = problems(world, "store")
    subprocess.run(shlex.split(finding["fix"]), check=True)
    assert problems(world, "store") == []


def test_a_store_that_cannot_be_written(world):
    world.join("a")
    world.channels.chmod(0o500)
    result = run_unprivileged(world, "doctor", code=1)
    world.channels.chmod(0o700)
    [finding] = [each for each in result.json if each["status"] == "broken"]
    assert str(world.channels) in finding["detail"] and "permissions" in finding["fix"]
    assert "unhealthy" in result.notes


def test_a_store_that_is_a_file(world):
    world.store.write_text("")
    [finding] = problems(world, "store", code=1)
    assert str(world.store) in finding["detail"] and finding["fix"]


def test_damage_is_found_also_behind_the_index(world):
    world.join("a", "b")
    for text in ("one", "two"):
        world.send("a", "b", text)
    with (world.channels / "c.jsonl").open("r+b") as file:
        file.write(b"???")
    with (world.channels / "c.roster.jsonl").open("ab") as file:
        file.write(b"???\n")
    assert [each["detail"] for each in problems(world, "lines")] == [
        f"{world.channels}/c.jsonl is damaged at line 1.",
        f"{world.channels}/c.roster.jsonl is damaged at line 3.",
    ]


def test_a_channel_that_cannot_be_read_does_not_hide_the_others(world):
    world.join("a")
    (world.channels / "c.jsonl").write_text("???\n")
    (world.channels / "b.jsonl").symlink_to("c.jsonl")
    _, _, _, unreadable, damaged, *_ = world.run("doctor", "--json", code=1).json
    assert (unreadable["check"], damaged["check"]) == ("channel", "lines")
    assert "b.jsonl" in unreadable["detail"] and unreadable["fix"]


def test_a_stuck_lock(world):
    world.join("a")
    with (world.store / "locks/c.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        [finding] = problems(world, "locks", code=1)
    assert finding["fix"].endswith(f"lsof {lock.name}")


def test_mail_for_a_session_that_is_gone(world):
    session = {"PI_SESSION_ID": "s1", "PI_CODING_AGENT": "true"}
    world.run("join", "c", "--as", "b", env=session)
    world.join("a")
    world.send("a", "b", "Hello.")
    [finding] = problems(world, "mail")
    assert "b on c has 1 unread" in finding["detail"]
    assert "Hello." in world.run(*finding["fix"].partition(": parley ")[2].split(), env=session).out
    assert problems(world, "mail") == []


def test_a_daemon_that_cannot_be_used(world):
    world.start_daemon()
    record = world.store / "daemon.json"
    record.write_text("{")
    [finding] = problems(world, "daemon")
    assert "Running, but" in finding["detail"] and "parley daemon restart" in finding["fix"]


@pytest.mark.parametrize("content", ["{", '{"trace": "yes"}', '{"wake": {"limit": "x"}}'])
def test_a_mistake_in_the_settings(world, content):
    path = save(world, "config.json", content)
    [finding] = problems(world, "config", code=1, env={"PARLEY_CONFIG": path})
    assert str(path) in finding["detail"]


def test_the_command_is_not_on_path(world):
    [finding] = problems(world, "path", env={"PATH": world.home})
    assert f"export PATH={shlex.quote(str(BIN))}:" in finding["fix"]


def test_a_harness_that_is_old_and_not_set_up(world):
    program(world, "pi", "echo 0.9.0")
    old, missing = problems(world, "pi")
    assert "0.9.0 is older" in old["detail"] and missing["fix"] == "parley setup pi"
    set_up(world, "pi")
    assert problems(world, "pi") == [old]


def test_a_harness_that_does_not_start(world):
    program(world, "pi", "exit 127")
    set_up(world)
    [finding] = problems(world, "pi")
    assert "pi --version" in finding["fix"]


@pytest.mark.parametrize(
    ("harness", "name", "content", "code", "fix"),
    [
        ("claude", SETTINGS, '{"crossSessionInbound": "hold"}', 0, "take that setting out"),
        ("codex", CONFIG, 'default_permissions = ":workspace"', 0, 'extends = ":workspace"'),
        ("codex", CONFIG, "model =", 1, "parley setup codex"),
    ],
)
def test_a_config_that_is_in_the_way(world, harness, name, content, code, fix):
    save(world, name, content)
    assert fix in problems(world, harness, code)[0]["fix"]
