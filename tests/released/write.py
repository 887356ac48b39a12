"""Has a release write its set of fixtures. Once committed, a set is never written again.

    python3 -m venv /tmp/release && /tmp/release/bin/pip install RELEASE
    python -m tests.released.write /tmp/release/bin v2

The tests run on every directory `v*`. The set `v1` is that of 0.1.0, commit 81c49b6.
"""

import json
import os
import shutil
import socket
import sys
from contextlib import closing
from pathlib import Path

from tests.board.fakes import answer, bad, edit, good, hang
from tests.released import archive, scenes
from tests.released.scenes import branch, commit, git
from tests.support import REPOSITORY, World, until

# Fixed, since the files name it.
PLACE = Path("/tmp/parley-release")
# In seconds. No notice may fall due, and no reservation expire, while the fixtures are in use.
CENTURY = 100 * 365 * 86400

USERS_FILES = {
    ".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash(ls)"]}}, indent=2) + "\n",
    ".claude.json": json.dumps({"mcpServers": {"mine": {"command": "mine"}}}, indent=2) + "\n",
    ".codex/config.toml": '# Mine.\r\nmodel = "mine"\r\n',
}


def store(world):
    settings = {"limit": 20, "window_seconds": 60, "repeat_seconds": [CENTURY], "grace_seconds": 5}
    config = world.home / ".config/parley-cli/config.json"
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"trace": False, "updates": {"check": False}, "wake": settings}))

    def run(*arguments, role, sid=None, **options):
        return world.run(*arguments, "--as", role, "--sid", sid or f"{role}-1", **options)

    def send(role, *arguments, **options):
        return run("send", "plan", *arguments, role=role, **options)

    for role in ("lead", "dev", "qa", "guest", "temp"):
        run("join", "plan", "--wake", "never", role=role)
    run("join", "plan", "--wake", "opencode", role="ops")
    run("leave", "plan", role="guest")
    run("members", "remove", "plan", "temp", role="lead")
    send("lead", "--to", "dev,qa", "--id", "first", "-m", "Größe → 大小\n\tline two")
    run("recv", "plan", "--last-seen", 0, role="dev")
    send("dev", "--ack", 1, "-m", "On it.")
    send("lead", "--to", "dev", "--id", "mistake", "-m", "A mistake.")
    send("dev", "--reply-to", 1, "--close", "-m", "Finished.")
    run("drop", "plan", "--seq", 3, "--yes", role="lead")
    run("join", "plan", "--wake", "never", "--force", role="qa", sid="qa-2")

    address = world.home / f"cc-socks/{os.getpid()}.sock"
    address.parent.mkdir(mode=0o700)
    claude = {"CLAUDECODE": 1, "CLAUDE_CODE_SESSION_ID": "claude-1", "CLAUDE_PID": os.getpid()}
    claude["CLAUDE_CODE_MESSAGING_SOCKET"] = address
    with socket.socket(socket.AF_UNIX) as inbox:
        inbox.bind(str(address))
        inbox.listen(16)
        world.run("join", "plan", "--as", "reviewer", env=claude)
        sent = send("lead", "--to", "reviewer", "-m", "Please review.", "--json")
        assert sent.notes["wake"]["status"] == "notified", sent
    address.unlink()
    send("dev", "--to", "lead", "-m", "Anything else?")
    # That moves its cursor, but is no read. Only the read positions know.
    run("recv", "plan", "--last-seen", 0, "--wait", role="lead")

    for role in ("lead", "dev"):
        run("join", "long", "--wake", "never", role=role)
    number = 0
    while not (world.store / "state/long.summary").exists():  # A short channel has no index.
        number += 1
        run("send", "long", "--to", "dev", "--id", f"n{number}", "-m", number, role="lead")
    run("drop", "long", "--seq", 2, "--yes", role="lead")
    run("send", "long", "--broadcast", "-m", "Finished here too.", role="lead")

    for role in ("lead", "dev"):
        run("join", "team", "--wake", "never", role=role)
    run("send", "team", "--task", "--broadcast", "-m", "Build.", role="lead")
    run("send", "team", "--task", "--to", "dev", "--after", 1, "-m", "Test.", role="lead")
    run("send", "team", "--ack", 1, "-m", "Mine.", role="dev")
    run("send", "team", "--done", 1, "-m", "Built.", role="dev")
    run("send", "team", "--to", "human", "-m", "Which tests?", role="dev")
    run("handoff", "team", "-m", "Not begun.", role="dev")
    return ["store", ".config"], [
        (".", "messages", "log", "team", "--limit", "0"),
        (".", "members", "list", "team"),
        (".", "channels", "list"),
        (".", "members", "list", "plan"),
        (".", "messages", "log", "plan", "--limit", "0"),
        (".", "messages", "log", "long", "--limit", "0"),
        (".", "messages", "search", "finished"),
        (".", "inbox", "--sid", "qa-2"),
    ]


def repository(world, name, files):
    path = world.home / name
    git(world, world.home, "init", "--quiet", "--initial-branch=main", "--template=", name)
    git(world, path, "config", "core.logAllRefUpdates", "false")  # Reflogs only take up room.
    git(world, path, "config", "user.name", "Test")
    git(world, path, "config", "user.email", "test@example.invalid")
    (path / "check").write_text(scenes.CHECK)
    (path / "check").chmod(0o755)
    commit(world, path, files)
    return path


def lane(world):
    shop = repository(world, "shop", {"gate.sh": "test ! -e broken\n", "shared.txt": "one\n"})
    git(world, world.home, "init", "--quiet", "--bare", "--template=", "-b", "main", "remote.git")
    git(world, shop, "remote", "add", "origin", "../remote.git")

    def run(*arguments, **options):
        return world.run("lane", *arguments, cwd=shop, **options)

    def deliver(name, files, *verdict):
        branch(world, shop, name, files)
        run("submit", name, "--as", "worker", "--brief", f"Make {name}.", "--report", "Made.")
        if verdict:
            run("review", name, "--as", "reviewer", *verdict)

    run("init", "--gate", "sh gate.sh", "--hook")
    policy = json.loads((shop / "lane-policy.json").read_text()) | {"release_gate": ["true"]}
    commit(world, shop, {"lane-policy.json": json.dumps(policy, indent=2) + "\n"})
    git(world, shop, "push", "--quiet", "origin", "main")

    deliver("first", {"shared.txt": "first\n"}, "--approve")
    deliver("conflicting", {"shared.txt": "second\n"}, "--approve")
    deliver("red", {"broken": ""}, "--approve")
    run("land", code=3)
    run("respin", "red", "--why", "Start again.")
    deliver("dropped", {"dropped.txt": ""})
    run("cancel", "dropped")
    deliver("second", {"second.txt": ""}, "--approve")
    run("land")
    run("release")
    deliver("rejected", {"rejected.txt": ""}, "--reject", "Not like this.")
    while not (shop / ".git/parley-lane/history.jsonl").exists():
        deliver("restless", {"restless.txt": os.urandom(4).hex()})
    deliver("ready", {"ready.txt": "Ready.\n"}, "--approve")
    run("reserve", "schema.sql", "--as", "keeper", "--ttl", f"{CENTURY // 60}m", "--strict")
    run("reserve", "ready.txt", "--as", "worker", "--ttl", f"{CENTURY // 60}m")
    run("guard", "install")
    # With no store to write to, the news of this one stays in the queue's outbox.
    branch(world, shop, "untold", {"untold.txt": ""})
    run("submit", "untold", "--as", "worker", env={"PARLEY_HOME": os.devnull})
    return ["shop", "remote.git", ".cache"], [
        ("shop", "lane", "status", "--all"),
        ("shop", "lane", "reserve"),
        ("shop", "lane", "audit"),
    ]


def board(world):
    def start(name):
        files = {"a.txt": "to do\n", "b.txt": "to do\n", "lane-policy.json": "{}\n"}
        where = ("--project", repository(world, name, files), "--run-id", name)
        return world.spawn(world.programs / "build-it-out", scenes.TASK, *where, "--trusted-task")

    with scenes.fake_agents(world) as agents:
        agents.script("coordinator", answer(scenes.contract("a")))
        texts = ("wrong\n", "done\n", "done well\n")
        agents.script("worker:a", *(edit({"a.txt": text}) for text in texts))
        agents.script("reviewer", bad("a", "a.txt"), good("Add a test."))
        agents.script("triage", answer({"repairs": [{"blocker": 1, "unit": "a"}]}))
        start("good").finish()

        agents.script("coordinator", answer(scenes.contract("a", "b")))
        agents.script("worker:a", edit({"a.txt": "done\n"}))
        agents.script("worker:b", hang(files={"b.txt": "half\n"}))
        running = start("interrupted")
        agents.hung()
        running.process.kill()
        running.finish(None)
    # It holds pids, whose processes a resumed run would look for on the tester's machine.
    shutil.rmtree(world.home / ".local/state/parley/board/.projects")
    return ["good", "interrupted", ".local", "store"], [
        (".", "board", "show", "good"),
        (".", "board", "show", "interrupted"),
        (".", "board", "verify", "good"),
    ]


def setup(world):
    scenes.only_own_programs(world)
    for name, text in USERS_FILES.items():
        for path in (world.home / name, world.home / "before" / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    world.run("setup", "claude", "codex", "opencode", "pi", "--yes")
    names = ["before", ".claude", ".claude.json", ".codex", ".config", ".pi", ".local", "store"]
    return names, [(".", "setup", "--remove", "--dry-run")]


def service(world):
    log = scenes.only_own_programs(world)
    installing = world.start("daemon", "install")
    until(lambda: log.exists() and " start " in log.read_text(), "the order to start")
    world.start_daemon()  # In systemd's place.
    installing.finish()
    world.stop_daemon()
    return [".config"], [(".", "daemon", "status"), (".", "daemon", "uninstall", "--dry-run")]


def write(part, programs):
    with closing(World(PLACE, programs)) as world:
        world.env["GIT_CONFIG_NOSYSTEM"] = "1"
        names, questions = part(world)
        for objects in [*world.home.glob("*/.git/objects"), *world.home.glob("*.git/objects")]:
            for _ in range(2):  # git packs unreachable objects only once there is a pack.
                git(world, objects.parent, "repack", "-adnq", "--keep-unreachable")
        files = archive.read(world.home, *names)
        reports = []
        for cwd, *arguments in questions:
            printed = world.run(*arguments, "--json", cwd=world.home / cwd).json
            reports.append({"cwd": cwd, "arguments": arguments, "printed": printed})
        strangers = (REPOSITORY, programs.parent, Path(sys.prefix), world.runtime)
        return archive.pack(world, files, reports, strangers=strangers)


def main(programs, name):
    os.umask(0o022)
    (archive.HERE / name).mkdir()
    for part in (store, lane, board, setup, service):
        PLACE.mkdir()
        try:
            text = write(part, Path(programs).absolute())
        finally:
            shutil.rmtree(PLACE)
        (archive.HERE / name / f"{part.__name__}.json").write_text(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
