"""What people and models write by hand. Only the declared error may escape from its parser."""

import json
import shlex
import tempfile
from pathlib import Path
from unittest.mock import patch

import attrs

from parley_client import config, trace
from parley_client.admin.updates import check as updates
from parley_client.board import contract, verdict
from parley_client.board.schemas import Invalid
from parley_client.errors import ParleyError
from parley_client.lane import policy
from parley_client.repo import commands, patterns
from parley_client.wake import settings
from tests.fuzz.scratch import lines


def _unit(name, scope, *after):
    checks = {"verify": ["python -m pytest"], "acceptance": ["It works"]}
    return {"id": name, "goal": "Build it", "scope": scope, "after": after, **checks}


def _plan(*units):
    return lines({"version": 2, "task": "Café", "units": units, "verify": ["make test"]})


_BLOCKER = {"unit": "a", "path": "src/x.py", "problem": "It fails"}
CONTRACTS = [
    _plan(_unit("a", ["src/**/*.py"])),
    _plan(_unit("b", ["src/a?", "docs/"], "a"), _unit("a", ["src/*"]), _unit("c", ["[x]/y"])),
    _plan(_unit("a", ["../x"], "a")).decode().encode("utf-16"),
]
VERDICTS = [
    lines({"verdict": "GOOD", "blockers": [], "suggestions": ["More tests"]}),
    lines({"verdict": "BAD", "blockers": [_BLOCKER], "suggestions": []}),
    lines({"repairs": [{"blocker": 1, "unit": "a", "advice": "Fix"}, {"blocker": 2, "unit": ""}]}),
]
COMMANDS = [
    b"python3 -W ignore -m pytest -k 'a and b' \"x y\" c\\ d",
    b"uv run --frozen py -mpy -mpip install x",
    b"git --no-pager diff --output=f",
    b"npm --prefix a test -- x",
    b"bundle exec sh -c 'find . -delete' && A=1 make $X # ~",
    b"Check that the tests pass.",
]
POLICIES = [
    policy.Policy(gate=["make test"], setup=["npm ci"]).text().replace("\n", "").encode(),
    '{"Main": "a/b.c", "remote": null,\r\n"release_gate": ["x \'é\'"]}'.encode("utf-8-sig"),
    lines({"require_reviewer": False, "trailer": None, "require_lf": True}),
]
CONFIGS = [
    lines({"trace": True, "updates": {"check": False, "url": "https://example.invalid/"}}),
    lines({"wake": {"limit": 3, "window_seconds": 1.5, "repeat_seconds": [1], "grace_seconds": 0}}),
    '{\r\n"Trace": null}'.encode("utf-8-sig"),
]


def _parsed(parse, code, *arguments, **options):
    """The result, or None after a refusal, whose lines are safe to print."""
    try:
        return parse(*arguments, **options)
    except ParleyError as error:
        assert error.code == code, error.code
        told = error.problems if isinstance(error, Invalid) else [error.message]
        assert told and all(map(str.isprintable, told)), told
        return None


def check_contract(data):
    """One that is accepted can be sealed and read back, and its units can be put in order."""
    with tempfile.TemporaryDirectory() as project:
        found = _parsed(contract.parse, "invalid_contract", data, project=Path(project))
    if found:
        assert contract.parse(found.dump()) == found
        order = [unit.id for unit in found.ordered()]
        assert sorted(order) == sorted(set(found.ids))
        for at, name in enumerate(order):
            assert found.before(name) <= set(order[:at])
        for pattern in found.scope:
            assert not pattern.startswith("/") and not {"..", ".git"} & set(pattern.split("/"))
            assert patterns.overlap([pattern], ["**"])


def check_verdict(data):
    """GOOD only where the answer says so and has no blocker. No blocker goes unassigned."""
    if found := _parsed(verdict.parse, "invalid_verdict", data):
        assert found.good == (json.loads(data)["verdict"] == "GOOD") == (not found.blockers)
        assert verdict.parse(json.dumps(attrs.asdict(found))) == found
    blockers = [verdict.Blocker("a", "", problem) for problem in ("one", "two")]
    repairs = _parsed(verdict.parse_repairs, "invalid_assignment", data, blockers, ["a"])
    if repairs is not None:
        assert {repair.blocker for repair in repairs} == set(blockers)
        assert {repair.unit for repair in repairs} <= {"a", ""}


def check_command(data):
    """Nothing is run. Quoting a command's words afresh neither changes them nor lifts a refusal."""
    text = data.decode(errors="surrogateescape")
    words = _parsed(commands.split, "unsafe_command", text)
    accepted = _parsed(commands.parse, "unsafe_command", text)
    assert accepted in (None, words)
    if words and len(quoted := shlex.join(words)) <= commands.LONGEST:
        assert words[0] and "\0" not in quoted
        assert commands.split(quoted) == words
        assert _parsed(commands.parse, "unsafe_command", quoted) == accepted


def check_policy(data):
    """One that is accepted reads back the same, and gives git no name that looks like an option."""
    if found := _parsed(policy.parse, "bad_policy", data):
        assert policy.parse(found.text().encode()) == found
        given = {key.lower(): value for key, value in json.loads(data).items()}
        assert found.require_reviewer or given["require_reviewer"] is False
        for name in filter(None, (found.main, found.remote, found.trailer)):
            assert name[0] != "-" and name.split() == [name]
        every = [*found.gate, *found.release_gate, *found.setup]
        assert all(commands.Command.of(each).argv for each in every)


def check_config(data):
    """Whatever the file holds, the wake policy gets numbers that it can work with."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        with patch.object(config, "path", lambda: file.name):
            assert _parsed(trace.is_wanted, "bad_config") in (True, False, None)
            _parsed(updates.read_settings, "bad_config")
            used = settings.current()
            assert used == (_parsed(settings.read, "bad_config") or settings.Settings())
    assert type(used.limit) is int and used.grace_seconds >= 0
    assert all(0 < each < 2**63 for each in (used.limit, used.window_seconds, *used.repeat_seconds))
