"""Finds Parley's public surface from outside, as lines of the form `AREA: FACT`.

    python -m tests.released.surface

adds the new ones to surface.txt, and never deletes a line. A JSON key is found only if a scenario
here makes it appear, so give a new command, method or optional key a call in its area.

In a line, `.a[].b` is a JSON key, and `*` a key that is data, such as a role.
"""

import inspect
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import typing
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import parley_client
from parley_client.harnesses.table import BY_NAME
from tests.board.fakes import edit
from tests.lane.sample import Repository
from tests.released import archive, scenes
from tests.support import REPOSITORY, World, json_lines, until
from tests.team.crew import crew_in

LIST = archive.HERE / "surface.txt"

# The objects whose keys are data.
_MAPS = ("unread", "spent", "evidence", "before", "forYou", "checks")


def listed(area):
    return {line for line in LIST.read_text().splitlines() if line.startswith(f"{area}: ")}


def observe(area, world):
    facts = set()
    AREAS[area](world, facts)
    return {f"{area}: {fact}" for fact in facts}


def breaches(listed, found):
    """What is gone, and each required argument that something already listed has gained."""
    stricter = [
        line
        for line in found - listed
        if line.endswith(" (required)") and line.partition(" takes ")[0] in listed
    ]
    return [f"gone: {x}" for x in sorted(listed - found)] + [f"new: {x}" for x in sorted(stricter)]


def _takes(owner, what, *, required):
    return f"{owner} takes {what}" + (" (required)" if required else "")


def _keys(owner, value, path=""):
    if isinstance(value, list):
        return {key for each in value for key in _keys(owner, each, f"{path}[]")}
    found = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            place = f"{path}.{'*' if path.rpartition('.')[2] in _MAPS else key}"
            found |= {f"{owner} {place}"} | _keys(owner, inner, place)
    return found


# Commands and flags

# One process for all of a program's pages, since each start would cost far more than its page.
_HELP_PAGES = """
import os, runpy, sys
os._exit = sys.exit
program, *commands = sys.argv[1:]
for words in commands:
    sys.argv = [program, *words.split(), "--help"]
    try:
        runpy.run_path(program, run_name="__main__")
    except SystemExit as end:
        assert not end.code, words
    print(end="\\0", flush=True)
"""


def help_pages(world, facts):
    commands = re.findall(r"^ +([a-z-]+(?: [a-z-]+)?)  +\S", world.run("--help").out, re.MULTILINE)
    reader = world.spawn(sys.executable, "-c", _HELP_PAGES, world.programs / "parley", *commands)
    pages = zip(commands, reader.finish().out.split("\0")[:-1], strict=True)
    arguments = {f"parley {words}": _arguments(page) for words, page in pages}
    everywhere = set.intersection(*arguments.values())
    arguments = {name: own - everywhere for name, own in arguments.items()}
    arguments["every parley command"] = everywhere
    for program in ("build-it-out", "parleyd"):
        arguments[program] = _arguments(
            world.spawn(world.programs / program, "--help").finish().out
        )
    for name, own in arguments.items():
        facts |= {name, *(_takes(name, what, required=required) for what, required in own)}
    for program in ("parley", "build-it-out"):
        assert re.match(r"\d+\.\d", world.spawn(world.programs / program, "--version").finish().out)
        facts.add(f"{program} takes --version")


def _arguments(page):
    """Each argument of a page of --help, and whether it is required."""
    usage = " ".join(page.partition("\n\n")[0].split()[1:])
    needed = re.sub(r"\[[^\[\]]*(\[[^\]]*\][^\[\]]*)*\]", "", usage).split()
    found, position = set(), 0
    for entry in re.findall(r"^  (\S+(?: \S+)*)", page.partition("\nexample")[0], re.MULTILINE):
        choices = re.search(r"\{(.*?)\}", entry)
        if entry.startswith("-"):
            forms = [form.split() for form in entry.split(", ")]
            value = " VALUE" if len(forms[-1]) > 1 else ""  # Python 3.13 shows it only there.
            names, required = [form[0] + value for form in forms], forms[0][0] in needed
        else:
            position += 1
            name = entry.split()[0]
            many = "..." if f"{name} ..." in usage else ""
            names = [f"#{position} {'CHOICE' if choices else name}{many}"]
            required = name in needed
        found |= {(name, required) for name in names}
        if choices:
            found |= {(f"{names[-1]} = {each}", False) for each in choices[1].split(",")}
    return found


# The library

_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


def library(world, facts):
    for name in parley_client.__all__:
        value = getattr(parley_client, name)
        facts.add(name)
        if not isinstance(value, type):
            facts |= _signature(name, value) if callable(value) else set()
        elif issubclass(value, Exception):
            facts |= _signature(name, value)
            facts |= {f"{name}.{field}" for field in vars(value("usage", "Wrong."))}
        elif methods := _methods(value):
            facts |= _signature(name, value)
            facts |= {f"{name}.{each}" for each in _PROTOCOLS if hasattr(value, each)}
            for each, method in methods:
                facts |= _signature(f"{name}.{each}", method)
        else:
            facts |= {f"{name}.{field}" for field in typing.get_type_hints(value)}


def _methods(cls):
    return [each for each in inspect.getmembers(cls, inspect.isfunction) if each[0][0] != "_"]


def _signature(name, function):
    found = {name, f"{name} is awaited"} if inspect.iscoroutinefunction(function) else {name}
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, each in enumerate(parameters, 1):
        required = each.default is each.empty
        what = each.name if required else f"{each.name}={each.default!r}"
        place = "" if each.kind is each.KEYWORD_ONLY else f" #{position}"
        found.add(_takes(name, f"{each.kind.description}{place} {what}", required=required))
    return found


# Error and note codes


def codes(world, facts):
    """From the source, since few can be provoked cheaply. The other areas list those that are."""
    packages = [Path(find_spec(name).origin).parent for name in ("parley_client", "parleyd")]
    source = "".join(file.read_text() for each in packages for file in each.rglob("*.py"))
    raised = r'(?:ParleyError|Fixable)\(\s*"(\w+)",'
    facts |= {f"error {code}" for code in re.findall(raised, source)}
    facts |= {f"note {code}" for code in re.findall(r'note[(,]\s*"(\w+)"[,)]', source)}
    # A note may also reach the output through a function of another name.
    notes = re.findall(r"^codes: note (\w+)$", LIST.read_text(), re.MULTILINE)
    facts |= {f"note {code}" for code in notes if re.search(rf'\(\s*"{code}",', source)}


# The daemon's protocol

_TIMEOUT = 90  # Only a test that is already failing waits this long.
_INVALID_PARAMS = -32602
_SAMPLES = {
    "string": "?",
    "integer": 1,
    "fraction": 0.5,
    "boolean": False,
    "list": ["x"],
    "object": {"x": 1},
}


def rpc(world, facts):
    archive.unpack(world, "v1", "store")
    world.start_daemon()
    with socket.socket(socket.AF_UNIX) as link, link.makefile("rwb") as stream:
        link.settimeout(_TIMEOUT)
        link.connect(world.socket)

        def exchange(line):
            stream.write(line.encode() + b"\n")
            stream.flush()
            return json.loads(stream.readline())

        def ask(method, params):
            return exchange(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            )

        calls, documented = _rpc_calls(), _documented_parameters()
        assert not (lacking := documented.keys() - dict(calls)), f"_rpc_calls() lacks {lacking}"
        refusal = ask("messages.show", {"channel": "plan", "seq": 99})["error"]
        facts |= _keys("a refusal has", refusal)
        facts.add(f"a refusal is {refusal['code']}, such as {refusal['data']['code']}")
        facts.add(f"an unknown method is {ask('none', {})['error']['code']}")
        facts.add(f"an unknown parameter is {ask('whoami', {'sid': 'a', 'b': 1})['error']['code']}")
        facts.add(f"a line that is not JSON is {exchange('{')['error']['code']}")
        facts.add(f"a line that is no request is {exchange('1')['error']['code']}")
        for method, params in calls:
            if method not in facts:
                names = re.findall(rf"^rpc: {method} takes (\w+)", LIST.read_text(), re.MULTILINE)
                facts |= _probe(ask, method, params, {*names, *documented.get(method, ()), *params})
            answer = ask(method, params)
            assert "result" in answer, f"{method}: {answer}"
            facts |= {method} | _keys(f"{method} returns", answer["result"])
    facts.add(f"parleyd exits {world.daemon.wait(_TIMEOUT)} when it is stopped")


def _rpc_calls():
    """At least one valid call of each method."""
    plan = {"channel": "plan"}
    lead, dev = (plan | {"role": role, "sid": f"{role}-1"} for role in ("lead", "dev"))
    return [
        ("join", plan | {"role": "new", "sid": "new", "wake": "never"}),
        ("join", plan | {"role": "reviewer", "sid": "other", "wake": "claude", "force": True}),
        ("whoami", {"sid": "lead-1"}),
        ("inbox", {"sid": "lead-1"}),
        ("members.list", plan),
        ("members.wait", plan | {"roles": ["dev"]}),
        ("send", dev | {"id": "all", "text": "To all.", "broadcast": True}),
        ("wake", plan | {"seq": 7}),
        ("recv", lead | {"last_seen": 0}),
        ("recv", lead | {"last_seen": 0, "max_chars": 1}),
        ("recv.wait", lead | {"last_seen": 0}),
        ("recv.wait", lead | {"last_seen": 0, "max_chars": 1}),
        ("recv.record", lead | {"last_seen": 0}),
        ("messages.log", plan),
        ("messages.wait", plan | {"after": 0}),
        ("messages.search", {"text": "o", "limit": 1}),
        ("messages.search", {"text": "."}),
        ("channels.list", {}),
        *(("messages.show", plan | {"seq": seq}) for seq in (2, 4, 7)),
        *(("drop.find", dev | {"seq": seq}) for seq in (2, 4, 7)),
        ("drop", dev | {"seq": 7}),
        ("send", lead | {"id": "t1", "text": "Build.", "to": ["dev"], "task": True}),
        ("send", lead | {"id": "t2", "text": "Test.", "to": ["new"], "task": True, "after": [8]}),
        ("send", lead | {"id": "ask", "text": "Which?", "to": ["human"]}),
        ("messages.show", plan | {"seq": 9}),
        ("members.wait", plan | {"roles": ["dev"], "state": "unknown"}),
        ("status", {}),
        ("person.read", plan | {"seq": 10}),
        ("tasks.list", {}),
        ("send", dev | {"id": "done", "text": "Built.", "done": 8}),
        ("handoff", plan | {"role": "new", "sid": "new", "id": "note", "note": "Not begun."}),
        ("join", plan | {"role": "new", "sid": "next", "wake": "never"}),
        ("tasks.release", lead | {"seq": 9, "id": "release"}),
        ("drop", lead | {"seq": 9}),
        ("members.remove", lead | {"member": "new"}),
        ("leave", dev),
        ("prune.find", {"days": 0}),
        ("prune", plan | {"days": 0}),
        ("daemon.status", {}),
        ("daemon.stop", {}),
    ]


def _documented_parameters():
    """The daemon cannot list its methods, so a new one is found by its row in the protocol."""
    page = (REPOSITORY / "docs/rpc.md").read_text()
    return {
        method: re.findall(r"`(\w+)`", parameters)
        for methods, parameters in re.findall(r"^\| (`[a-z._`, ]+`) \|(.*?)\|.*\|$", page, re.M)
        for method in re.findall(r"`(.+?)`", methods)
    }


def _probe(ask, method, valid, names):
    """Which of these parameters the daemon takes, in which types, and which it insists on."""
    # No channel has this name, so a call that gets past the check of its parameters does nothing.
    harmless = valid | {"channel": "?"} if "channel" in valid else valid

    def accepts(params):
        return ask(method, params).get("error", {}).get("code") != _INVALID_PARAMS

    found = set()
    for name in names:
        if kinds := [kind for kind, value in _SAMPLES.items() if accepts(harmless | {name: value})]:
            required = name in valid and not accepts({k: harmless[k] for k in valid if k != name})
            found.add(_takes(method, f"{name}: {' or '.join(kinds)}", required=required))
    return found


# MCP tools


def mcp(world, facts):
    archive.unpack(world, "v1", "store")
    _damage(world)
    server = world.start("integrations", "mcp", "--sid", "lead-1", stdin=subprocess.PIPE)

    def ask(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        server.process.stdin.write(json.dumps(request).encode() + b"\n")
        server.process.stdin.flush()
        answer = json.loads(server.process.stdout.readline())
        assert "result" in answer, f"{params}: {answer}"
        return answer["result"]

    def call(tool, **arguments):
        result = ask("tools/call", name=tool, arguments=arguments)
        text = result["content"][0]["text"]
        if result.get("isError"):
            facts.add(f"{tool} refuses with {re.match(r'[a-z_]*', text)[0]}")
        else:
            facts.update(_keys(f"{tool} returns", json.loads(text)))
        return text

    greeting = ask("initialize", protocolVersion="2025-06-18", clientInfo={"name": "test"})
    facts.add(f"the server is called {greeting['serverInfo']['name']}")
    _list_tools(ask("tools/list")["tools"], facts)
    lead = {"channel": "plan", "role": "lead"}
    call("join", channel="plan", role="qa", force=True)
    call("send", channel="plan", role="qa", text="To all.", broadcast=True)
    call("send", **lead, text="Hello.", to=["ops", "absent"])
    call("send", **lead, text="A mistake.", to=["dev"], id="mistake")
    call("recv", **lead, last_seen=0)
    call("recv", **lead, last_seen=0, max_chars=1)
    call("recv", channel="plan", role="absent", last_seen=0)
    call("members", channel="plan")
    call("inbox")
    call("send", **lead, text=f"{'Long. ' * 1000}Found.{' Long.' * 1000}", to=["ops"])
    call("search", text="found")
    call("search", text="e", channel="plan", limit=1)
    call("search", text="e", limit=0)
    call("log", channel="plan", limit=0)
    call("log", channel="plan", after=0, limit=1)
    call("log", channel="plan", seq=1, offset=1)
    call("log", channel="plan", seq=999)
    task = json.loads(call("send", **lead, text="Build.", to=["qa"], task=True))["seq"]
    call("send", **lead, text="Test.", to=["qa"], task=True, after=[task])
    call("tasks", channel="plan")
    call("handoff", channel="plan", role="qa", note="Not begun.")
    call("join", channel="plan", role="qa")
    call("send", channel="plan", role="qa", text="Built.", done=task)
    call("release", **lead, seq=task)
    call("leave", **lead)
    server.finish()


def _list_tools(tools, facts):
    for tool in tools:
        schema = tool["inputSchema"]
        facts.add(tool["name"])
        for name, rule in schema["properties"].items():
            required = name in schema["required"]
            facts.add(_takes(tool["name"], f"{name}: {rule['type']}", required=required))
        if tool["annotations"]["readOnlyHint"]:
            facts.add(f"{tool['name']} is read-only")


def errands(world, facts):
    """The tools of a team's members."""
    from tests.lane.sample import Repository  # Late: they import what Windows lacks.
    from tests.team.members import Crew

    crew = Crew(repo := Repository(world))
    tools = crew.client.call("tools/list", {})["result"]["tools"]
    _list_tools([each for each in tools if each["name"].startswith("lane_")], facts)

    def call(tool, role="api", **arguments):
        result = crew.use(tool, role, **arguments)
        facts.update(_keys(f"lane_{tool} returns", result))
        return result

    crew.write({"shared.txt": "mine"})
    tip = call("commit", message="Work")["tip"]
    call("submit")
    call("show")
    call("show", "lead", branch="api")
    call("review", "lead", branch="api", tip=tip, verdict="approve")
    repo.commit({"shared.txt": "theirs"})
    call("update")


def _damage(world):
    """A damaged line and an unreadable channel, which several optional keys tell of."""
    with (world.channels / "plan.jsonl").open("a") as transcript:
        transcript.write("damaged\n")
    shutil.copy(world.channels / "long.roster.jsonl", world.channels / "odd.roster.jsonl")
    (world.channels / "odd.jsonl").write_text("{}\n", "utf-16")


# What commands print with --json, and how they exit


def _recorder(world, facts, **usual):
    def record(command, result):
        facts.add(f"{command} exits {result.code}")
        for printed in result.json:
            facts.update(_keys(f"{command} prints", printed))
        for status in json_lines(result.err):
            kind = "error" if "error" in status else "note"
            # Which notes come can depend on timing. Their codes are in the area `codes`.
            details = {key: status[key] for key in status.keys() - {kind, "code"}}
            facts.update(_keys(f"the {kind} {status['code']} has", details))
            if kind == "error":
                facts.add(f"{command} exits {result.code} with {status['code']}")
            assert isinstance(status[kind], str)
        return result

    def run(command, *arguments, code=0, **options):
        words = (*command.split(), *arguments, "--json")
        return record(command, world.run(*words, code=code, **usual | options))

    run.record = record
    return run


def channel(world, facts):
    archive.unpack(world, "v1", "store")
    _damage(world)
    run = _recorder(world, facts)
    lead, dev = (("plan", "--as", role, "--sid", f"{role}-1") for role in ("lead", "dev"))
    run("join", "plan", "--as", "qa", "--wake", "never", "--force")
    run("whoami", "--sid", "lead-1")
    run("inbox", "--sid", "lead-1")
    run("members list", "plan")
    run("members wait", "plan", "dev")
    run("send", *dev, "--broadcast", "-m", "To all.")
    run("send", *lead, "--to", "ops,absent", "-m", "Hello.", "--last-seen", 0)
    run("recv", *lead, "--last-seen", 0)
    run("recv", *lead, "--last-seen", 0, "--max-chars", 1)
    run("recv", *lead, "--last-seen", 8, "--wait", "--timeout", 0.01, code=2)
    run("recv", *lead, code=1)
    run("messages log", "plan", "--limit", 6)
    run("messages show", "plan", 4)
    run("messages search", ".")
    run("messages export", "plan")
    run("channels list")
    run("drop", *lead, "--yes")
    qa = ("plan", "--as", "qa")
    task = run("send", *lead, "--to", "qa", "--task", "-m", "Build.").json[0]["seq"]
    run("send", *lead, "--to", "qa", "--task", "--after", task, "-m", "Test.")
    run("send", *lead, "--to", "human", "-m", "Which?")
    run("recv", *qa, "--last-seen", 0)
    run("members wait", "plan", "qa", "--state", "unknown")
    run("status")
    run("tasks")
    run("prompt", "--sid", "lead-1")
    run("handoff", *qa, "-m", "Not begun.")
    run("join", *qa, "--wake", "never")
    run("send", *qa, "--done", task, "-m", "Built.")
    run("tasks release", "plan", task)
    run("drop", *lead, "--seq", task + 1, "--yes")
    run("members remove", *lead, "qa")
    run("leave", *dev)
    following = world.start("messages", "log", "long", "--follow", "--limit", 1, "--json")
    assert following.process.stdout.readline()
    following.process.send_signal(signal.SIGINT)
    run.record("messages log", following.finish(None))
    run("admin prune", "--days", 0, "--yes")


def admin(world, facts):
    scenes.only_own_programs(world)
    run = _recorder(world, facts)
    facts |= _keys("--version prints", world.run("--version", "--json").json[0])
    run("completion", "bash")
    run("prompt", "plan", "--as", "a", "--with", "b")
    run("setup", *BY_NAME, "--yes")
    run("doctor")
    run("daemon restart")
    run("daemon start")
    until(lambda: run("daemon logs").json, "a line in the log")
    run("daemon status")
    run("daemon stop")
    run("daemon install", "--dry-run")
    archive.unpack(world, "v1", "service")
    run("daemon uninstall", "--dry-run")
    # A second `connect` prints the same as the first, and needs no host that answers.
    ssh = world.runtime / "ssh"
    ssh.write_text('#!/bin/sh\ncase "$*" in *-G*) exit;; esac\necho Connection refused; exit 255\n')
    ssh.chmod(0o755)
    env = {"PATH": f"{world.runtime}:/usr/bin:/bin"}
    world.start("connect", "desk", env=env).process.stderr.readline()
    run("connect", "desk", env=env)


def lane(world, facts):
    archive.unpack(world, "v1", "lane")
    shop = world.home / "shop"
    run = _recorder(world, facts, cwd=shop)
    run("lane init")
    run("lane audit")  # The release's guard is out of date.
    run("lane status")
    run("lane guard", "remove")
    run("lane reserve", "a.txt", "--as", "keeper")
    scenes.branch(world, shop, "clash", {"ready.txt": "Another text.", "a.txt": ""})
    run("lane submit", "clash", "--as", "worker", "--check", "false", "--scope", "a.txt", code=3)
    run("lane submit", "clash", "--as", "worker")
    run("lane unreserve", "--as", "keeper")
    run("lane review", "clash", "--as", "reviewer", "--approve")
    run("lane land", code=3)
    run("lane respin", "clash", "--why", "Start again.")
    run("lane cancel", "conflicting")
    file = shop / ".git/parley-lane/queue.json"  # A real pull request would need a forge.
    book = json.loads(file.read_text())
    head = {"commit": "0" * 40, "tip": "0" * 40}
    book["deliveries"][-1]["pull"] = {"number": 1, "url": "u", "state": "closed", "head": head}
    file.write_text(json.dumps(book))
    run("lane land", "--gate-mode", "none", code=1)
    refusal = world.home / "remote.git/hooks/pre-receive"
    refusal.parent.mkdir(exist_ok=True)
    refusal.write_text("#!/bin/sh\nexit 1\n")
    refusal.chmod(0o755)
    run("lane review", "untold", "--as", "reviewer", "--approve")
    run("lane land", code=1)
    run("lane requeue")
    run("lane status")
    scenes.commit(world, shop, {"broken": ""})
    run("lane release", code=3)
    run("lane audit")


def team(world, facts):
    repo = Repository(world)
    described = '[worktree]\nsetup = ["true"]\n[team.roles.a]\nagent = "pi"\nworktree = true\n'
    repo.commit({"parley.toml": described})
    with crew_in(world, repo.root) as crew:
        record = _recorder(world, facts).record

        def run(command, *arguments, code=0):
            return record(f"team {command}", crew.run(command, *arguments, "--json", code=code))

        crew.hide_tmux()  # Not every machine has it.
        run("down", code=1)
        started = run("up", "A goal", "--yes").json
        Path(started[1]["directory"], "draft").touch()
        run("add", "b", "--agent", "pi", "--yes")
        run("restart", "b", "--yes")
        run("attach", code=1)
        run("down")


def board(world, facts):
    archive.unpack(world, "v1", "board")
    run = _recorder(world, facts, cwd=world.home / "good")
    run("board status")
    run("board show", "good")
    run("board verify", "good")
    run("board deliver", "good", "--branch", "parts")
    run("board undo", "good")
    contract = scenes.save_contract(world, "a")
    run("board validate", contract)
    run("board validate", world.home / "good/lane-policy.json", code=1)
    run("board run", "--contract", contract, "--dry-run")
    with scenes.fake_agents(world) as agents:
        agents.script("worker:a", edit({"a.txt": "wrong\n"}))
        once = ("--max-worker-attempts", 1, "--run-id", "new")
        run("board run", "--contract", contract, "--trusted-task", *once, code=3)
        agents.script("worker:a", edit({}, say="STOPPED: The task names no file."))
        run("board resume", "new", code=3)
        run("board resume", "new", "--max-worker-attempts", 2, code=3)
    run("board show", "new")
    run("board init")


AREAS = {"help": help_pages} | {
    area.__name__: area
    for area in (library, codes, rpc, mcp, errands, channel, admin, lane, team, board)
}


def main():
    lines = set(LIST.read_text().splitlines())
    for area in AREAS:
        with tempfile.TemporaryDirectory() as directory, closing(World(directory)) as world:
            found = observe(area, world)
        if broken := breaches(listed(area), found):
            sys.exit("\n  ".join(["Nothing was added, since this breaks a promise:", *broken]))
        print(*(f"+ {line}\n" for line in sorted(found - lines)), sep="", end="")
        lines |= found
    LIST.write_text("".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    main()
