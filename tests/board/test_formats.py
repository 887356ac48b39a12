"""A run's format version: a newer one is refused, and an unknown key is not tampering."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.board.fakes import good, rate_limit
from tests.board.running import done
from tests.viewer.person import Person, on_asyncio


@pytest.fixture
def ledger(board, agents):
    """The file of a run that is paused before its worker."""
    board.plan("a")
    agents.script("worker:a", rate_limit(), done("a"))
    return Path(board.run(code=3)["artifacts"], "ledger.json")


def encode(data):
    return json.dumps(data, indent=1).encode() + b"\n"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def test_a_run_with_unknown_keys_resumes_and_keeps_them(board, ledger):
    stored = json.loads(ledger.read_text())
    assert stored["version"] == 2
    begin = stored["entries"][0]
    for name in ("run.json", "baseline.json"):
        file = ledger.with_name(name)
        data = encode(json.loads(file.read_text()) | {"colour": "tea"})
        file.unlink()
        file.write_bytes(data)
        begin["evidence"][name] = sha256(data)
    begin["colour"] = begin["terms"]["colour"] = stored["colour"] = "tea"
    ledger.write_bytes(encode(stored))
    assert board.refusal("resume")["code"] == "tampered"  # The hash covers unknown keys too.

    ledger.write_bytes(encode(stored | {"sha256": sha256(encode(stored["entries"]))}))
    assert board.ask("resume")["result"] == "GOOD"
    board.ask("verify")
    resumed = json.loads(ledger.read_text())
    assert (resumed["colour"], resumed["entries"][0]) == ("tea", begin)


def test_a_newer_run_is_refused_as_that_everywhere(board, agents, world, ledger):
    newer = json.dumps({"version": 3, "events": "of another shape"})
    ledger.write_text(newer)
    calls = len(agents.calls())
    for command in ("status", "show", "resume", "verify", "undo", "deliver --branch b"):
        refusal = world.refusal("board", *command.split(), "r")
        assert refusal["code"] == "newer_format" and "Upgrade" in refusal["error"]
    assert "newer Parley" in world.run("board", "status").err
    assert "Choose another --run-id" in board.start().finish(1).err

    @on_asyncio
    async def look(world):
        async with Person(world) as person:
            await person.sees("Board and lane")
            await person.press("b")
            await person.sees("board unreadable r", "newer Parley")

    look(world=world)
    assert (ledger.read_text(), len(agents.calls())) == (newer, calls)


def test_damage_is_still_tampering(board, ledger):
    whole = json.loads(ledger.read_text())
    shortened = whole | {"entries": whole["entries"][:-1]}
    for data in (b"", b'{"version": 2', encode(whole | {"version": "2"}), encode(shortened)):
        ledger.write_bytes(data)
        assert board.refusal("resume")["code"] == "tampered"


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "version"), [((), 1), (("--max-rounds", 4), 2)])
def test_a_releases_run_keeps_its_format_until_a_setting_changes(board, agents, flags, version):
    """That release would go on under the old settings, as if none had changed."""
    board.plan("a")
    agents.script("critic", rate_limit(), good())
    ledger = Path(board.run(code=3)["artifacts"], "ledger.json")
    stored = json.loads(ledger.read_text())
    del stored["entries"][0]["terms"]["version"]
    ledger.write_bytes(encode(stored | {"version": 1, "sha256": sha256(encode(stored["entries"]))}))
    board.world.run("board", "resume", "r", *flags)
    resumed = json.loads(ledger.read_text())
    assert resumed["version"] == version
    assert "baseline" not in [entry.get("step") for entry in resumed["entries"]]
