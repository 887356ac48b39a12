import re
import sys

import pytest

from parley_client import __version__
from parley_client.cli.commands import COMMANDS
from tests.cli.helpers import refused, run
from tests.support import WINDOWS, World, json_lines


def test_version(world):
    assert run(world, "--version").out == f"{__version__}\n"
    assert run(world, "--json --version").json == [{"version": __version__}]
    assert not list(world.home.iterdir())


@pytest.mark.in_process
def test_every_command_has_help_with_an_example(world):
    overview = run(world, "--help").out
    for words in COMMANDS:
        assert f"  {words} " in overview
        assert f"example:\nparley {words}" in run(world, f"{words} --help").out
    assert "members wait" in run(world, "members -h").out


def test_a_bare_parley_shows_the_commands_by_job_and_still_fails(world):
    bare = run(world, "", code=1)
    assert (bare.out, bare.err) == (run(world, "--help").out, "")
    order = ["Run a team:", "  status ", "Talk on a channel:", "  send ", "  daemon start "]
    assert sorted(order, key=bare.out.index) == order
    assert refused(world, "") == "usage"


@pytest.mark.in_process
def test_every_command_reports_errors_as_json(world):
    for words in COMMANDS:
        assert refused(world, f"{words} --no-such-option") == "usage"


@pytest.mark.in_process
def test_a_groups_commands_are_listed_unless_one_is_near(world):
    assert "members list, members wait" in run(world, "members shop", code=1).err
    assert "`parley members list`?" in run(world, "members lst", code=1).err


def test_usage_errors_are_one_line_and_exit_1(world):
    for line in (
        "members",
        "sned c",
        "--as",
        "join",
        "recv c --as a --last 0",
        "send c -t nan",
    ):
        result = run(world, line, code=1)
        assert result.out == ""
        assert re.fullmatch(r"Error: .*\n", result.err), line
    assert "`parley messages log`" in run(world, "log c", code=1).err


def test_global_options_go_anywhere(routed):
    options = "--as send --sid=join --json --log-level bogus"
    run(routed, f"{options} join c --wake never")
    routed.join("b")
    assert run(routed, f"send c --to b -m x {options}").json == [{"seq": 1}]
    assert run(routed, f"members {options} remove c b").json[0]["role"] == "b"
    traced = run(routed, "--log-level debug send c --as send --sid join --to b -m secret").err
    assert ("send: direct" in traced) == (routed.route == "direct")
    assert "secret" not in traced


def test_the_store_defaults_to_the_home_directory(world):
    run(world, "join c --as a --wake never", env={"PARLEY_HOME": None})
    run(world, "members wait c a -t 0.01", env={"PARLEY_HOME": " "})
    assert (world.home / ".parley/channels/c.roster.jsonl").exists()


SCRIPT = """\
0 join c --as a --wake never
0 join c --as b --wake codex
0 join c --as x --wake never
0 members wait c a b
0 send c --as a --to b --to y --expect-new --id 1 -m 'é one'
0 send c --as b --ack 1 --id 2 -m two
2 send c --as a --broadcast --close --id 3 --last-seen 0 -w -t 0.01 -m three
1 send c --as a --ack 2 -m no
0 recv c --as b --last-seen 0
0 recv c --as a --last-seen 0 --wait
0 join c --as x --sid new --wake never --force
0 drop c --as a --seq 1 -y
0 whoami --sid new
0 inbox --as a
0 channels list
0 members list c
0 members remove c x --as a
0 leave c --as b
0 messages log c -n 1
0 messages show c 3
0 messages search THREE
0 messages export c
0 admin prune --days 0 --dry-run"""


def play(world, option):
    def timeless(text):
        return re.sub(r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(:\d\d(\.\d+)?)?", "TIME", text)

    said = []
    for line in SCRIPT.splitlines():
        result = run(world, f"{line[2:]} {option}", code=int(line[0]))
        if option:
            assert result.json or line[0] == "1", line
            assert all("code" in note for note in json_lines(result.err))
        said.append((line, timeless(result.out), timeless(result.err)))
    return said, {file.name: timeless(file.read_text("utf-8")) for file in world.channels.iterdir()}


@pytest.mark.parametrize(
    "option",
    [
        pytest.param("", marks=pytest.mark.in_process),
        pytest.param("--json", marks=pytest.mark.real_processes),
    ],
)
def test_both_routes_give_the_same_output_and_files(world, tmp_path, option):
    served = World(tmp_path / "served")
    served.shortcuts, served.in_process = world.shortcuts, world.in_process
    try:
        served.start_daemon()
        served.env["PARLEY_DAEMON"] = "require"
        assert play(world, option) == play(served, option)
    finally:
        served.close()


def test_the_demo_cleans_up_and_leaves_the_users_store_alone(world):
    scratch = world.home / "tmp"
    scratch.mkdir()
    text = run(world, "demo", env={"TMPDIR": scratch, "CODEX_THREAD_ID": "real"}).out
    before, after = text.split("$ kill -9 ")
    assert "parleyd" in before
    assert "[ack #1]" in before
    assert "not running" in after
    assert "#3 · → author · [closed]" in after
    assert list(world.home.rglob("*")) == [scratch]
    assert not list(world.runtime.rglob("*.sock"))


def imported(world, program, *arguments):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = world.spawn(sys.executable, "-c", f"{report}\n{program}", *arguments).finish()
    return set(done.err.splitlines()[-1].split())


@pytest.mark.parametrize("line", ["send c --as a --to b -m x", "recv c --as b --last-seen 0"])
def test_the_fast_path_loads_only_these_outside_modules(pair, line):
    pair.send("a", "b", "one")
    # `typing` compiles a quoted annotation, and a process's first `compile` takes 2 ms.
    main = "import typing; typing.compile = None\n"
    main += "from parley_client.__main__ import main; assert main() == 0"
    loaded = imported(pair, main, *line.split()) - imported(pair, "pass")
    outside = {name for name in loaded if name.partition(".")[0] != "parley_client"}
    allowed = [FAST_PATH_STDLIB]
    if pair.route == "daemon":
        allowed.append("socket")
    if line.startswith("recv"):
        allowed.append("datetime")
    # From Python 3.14, defining a NamedTuple loads modules too.
    baseline = f"import {', '.join(allowed)}\nclass Row(typing.NamedTuple): seq: int"
    assert "argparse" in outside
    assert outside - imported(pair, baseline) == set()
    assert not loaded & {"dataclasses", "logging", "shutil", "pathlib"}
    assert not [name for name in loaded if name.startswith("parley_client.") and "task" in name]


# With whatever these import themselves. `locale` is loaded by argparse's use of gettext.
FAST_PATH_STDLIB = (
    "argparse, array, binascii, collections.abc, contextlib, encodings.utf_32_le, errno, "
    "gc, importlib, json, locale, typing, " + ("ctypes.wintypes, msvcrt" if WINDOWS else "fcntl")
)


@pytest.mark.in_process
def test_two_dashes_as_a_value_are_refused(world):
    for line in (
        "send c --as a --to=-- -m x",
        "send c --as a --to b --id=-- -m x",
        "recv c --as a --last-seen=--",
        "messages log c -n--",
        "whoami --log-level=--",
    ):
        assert refused(world, line) == "usage", line


@pytest.mark.in_process
def test_an_option_may_stand_between_a_commands_words(world):
    world.join("a", "b")
    world.send("a", "b", "-x")
    for line in ("x --json c", "--json -- -x c", "x --json -- c"):
        assert len(run(world, f"messages search {line}").json) == 1, line
    assert len(run(world, "members wait c a --json b").json) == 2
    assert refused(world, "messages search x -n 1 c d") == "usage"
