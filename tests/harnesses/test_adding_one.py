"""A harness is one package and one row. This adds a toy one to a copy of the source."""

import ast
import json
import re
import shutil

from parley_client.cli.commands import COMMANDS
from parley_client.harnesses.table import HARNESSES
from tests.support import REPOSITORY
from tests.wake.agents import Agent, Piped, parse

ROW = """\
    Harness(
        name="toy",
        title="Toy",
        program="toy",
        sid_variables=("TOY_SESSION",),
        marker="TOY",
        variable_prefix="TOY",
        bridge="frames",
        needs_for_bridge="hook",
    ),
"""
SETUP = """\
import json
import os

from parley_client.harnesses.configuring import OwnFile

OLDEST_TESTED = "1.0.0"
STATE_VARIABLES = ()
NOTES = ()


def directory():
    return os.path.expanduser("~/.toy")


def files(site):
    hook = json.dumps([site.command, "integrations", "toy"])
    return [OwnFile(os.path.join(directory(), "hook.json"), hook, "the hook that wakes Toy")]
"""


def add_toy(world):
    source = world.home / "source"
    shutil.copytree(REPOSITORY / "parley_client", source / "parley_client")
    harnesses = source / "parley_client/harnesses"
    (harnesses / "toy").mkdir()
    (harnesses / "toy/__init__.py").touch()
    (harnesses / "toy/setup.py").write_text(SETUP)
    table = (harnesses / "table.py").read_text("utf-8")
    table = table.replace("HARNESSES = (\n", "HARNESSES = (\n" + ROW)
    (harnesses / "table.py").write_text(table, "utf-8")
    world.env["PYTHONPATH"] = str(source)


def test_a_toy_harness_is_set_up_and_woken(world):
    add_toy(world)
    world.run("setup", "toy", "--yes")
    assert "Toy (version unknown) is set up." in world.run("doctor", code=None).out
    toy = Agent(world, "s1", {"TOY": "1", "TOY_SESSION": "s1"})
    joined = toy.run("join", "c", "--as", "b").err
    assert "Wake type: toy." in joined
    assert "Toy session is not running Parley's hook; see `parley setup toy`" in joined

    _, *hook = json.loads((world.home / ".toy/hook.json").read_text())
    bridge = Piped(world, hook[1:], toy.env)
    bridge.listen(toy.notices.put)
    assert toy.text()["type"] == "ready"
    world.join("a")
    world.send("a", "b", "Look.")
    assert parse(toy.text()["notification"]) == (1, "b", 1)
    assert bridge.hang_up() == 0


def test_no_code_outside_its_package_and_row_names_a_harness():
    name = re.compile("|".join(rf"(?<![a-z]){each.name}(?![a-z])" for each in HARNESSES), re.I)
    # The roster's format is the .NET tool's, which knows three of them.
    allowed = (
        "harnesses/table.py",
        "store/roster.py",
        *(f"harnesses/{h.name}/" for h in HARNESSES),
    )
    # A command's example is for people.
    examples = re.compile("|".join(re.escape(repr(each.example)) for each in COMMANDS.values()))
    paths = [*REPOSITORY.glob("parley_client/**/*.py"), *REPOSITORY.glob("parleyd/*.py")]
    naming = [
        path.relative_to(REPOSITORY).as_posix()
        for path in paths
        if name.search(examples.sub("", ast.unparse(ast.parse(path.read_bytes()))))
    ]
    assert "parley_client/harnesses/table.py" in naming
    assert [path for path in naming if not any(each in path for each in allowed)] == []
