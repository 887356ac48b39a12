"""Completion, by pressing Tab in the real shells."""

import fcntl
import os
import pty
import re
import select
import shutil
import sys
import termios

import pytest

from parley_client import Channel
from parley_client.cli.admin.candidates import candidates
from parley_client.cli.commands import COMMANDS
from parley_client.cli.main import main
from tests.support import until

# The lines that the manual gives, then a `parley` that only records its arguments.
RECORD = """parley() { printf '%s\\n' "$*" >> typed; }"""
SHELLS = {
    "bash": ("bash --norc -i", f'eval "$(parley completion bash)"; {RECORD}'),
    # macOS's bash is 3.2, which lacks these.
    "bash-3.2": (
        "bash --norc -i",
        "BASH_COMPAT=32; enable -n compopt mapfile readarray; "
        f'eval "$(parley completion bash)"; {RECORD}',
    ),
    "zsh": ("zsh -f", f'autoload compinit; compinit -u; eval "$(parley completion zsh)"; {RECORD}'),
    "zsh-fpath": (
        "zsh -f",
        f"parley completion zsh > _parley; fpath+=(~); autoload compinit; compinit -u; {RECORD}",
    ),
    "fish": (
        "fish --no-config -i",
        "parley completion fish | source; function parley; echo $argv >> typed; end",
    ),
}

TYPED = {
    "memb\twa\trev\tau\t": "members wait review author",
    "--as x jo\tc --wake ne\t--fo\t": "--as x join c --wake never --force",
    "send -m 'é; $(touch ran)' 'review' --as=au\t": "send -m é; $(touch ran) review --as=author",
    "send review --to author,te\t": "send review --to author,tester",
    "recv od\t": "recv od",
    "later --colour gr\t--from not\t": "later --colour green --from notes.txt",
    "later --from=not\t": "later --from=notes.txt",
}

# Parley with one more command, which completion has never heard of.
EXTENDED = f"""#!{sys.executable}
import sys, types
from parley_client.cli import commands, main

def declare(parser):
    parser.add("--colour", choices=["red", "green"])
    parser.add("--from", metavar="FILE")

commands.COMMANDS["later"] = commands.Command("later.later", "Added later", "")
sys.modules["parley_client.cli.later"] = types.SimpleNamespace(declare_later=declare)
sys.exit(main.main())
"""


@pytest.fixture
def stocked(world, monkeypatch):
    monkeypatch.setenv("PARLEY_HOME", str(world.store))
    for name, role in [("review", "author"), ("review", "tester"), ("other", "--force")]:
        with Channel(name, role, home=world.store) as channel:
            channel.join()
    (world.channels / "odd $(touch ran).jsonl").touch()
    with (world.channels / "review.roster.jsonl").open("a") as roster:
        roster.write('{"role":"au`touch ran`","sid":"s"}\n')
    return world


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(stocked, shell):
    command, set_up = SHELLS[shell]
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {shell}")
    home = stocked.home
    (home / "bin").mkdir()
    (home / "bin/parley").write_text(EXTENDED)
    (home / "bin/parley").chmod(0o700)
    (home / "notes.txt").touch()
    (home / "typed").touch()
    # Or fish would start a process of its own to read every manual page.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    ours, theirs = pty.openpty()
    screen = bytearray()

    def enter(line):
        def recorded():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 1 << 16))
            return (home / "typed").read_text("utf-8")

        os.write(ours, f"{line}\n".encode())
        text = until(recorded, f"{shell} to run {line!r}")
        (home / "typed").write_text("")
        return text.rstrip()

    stocked.spawn(
        *command.split(),
        env={"PATH": f"{home}/bin:{os.environ['PATH']}", "TERM": "dumb", "LANG": "C.UTF-8"},
        **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        assert enter(f"{set_up}; parley ready") == "ready"
        assert {line: enter(f"parley {line}") for line in TYPED} == TYPED, screen
        assert b"not found" not in screen
    finally:
        os.close(ours)
        os.close(theirs)
    assert not (home / "ran").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_option_is_offered(command, world, monkeypatch, capfd):
    *group, last = command.split()
    assert candidates(" ".join(["parley", *group, ""]))[last] == COMMANDS[command].summary
    offered = candidates(f"parley {command} --")
    assert not list(world.home.iterdir())
    monkeypatch.setattr(sys, "argv", ["parley", *command.split(), "--help"])
    with pytest.raises(SystemExit):
        main()
    assert set(offered) == set(
        re.findall(r"^  (?:-\w.*?, )?(--[\w-]+)", capfd.readouterr().out, re.M)
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("parley recv ", "other review"),
        ("X=1 parley recv 'rev", "review"),
        ("parley recv --last-seen 3 review --as ", "author tester human"),
        ("parley members wait review author t", "tester"),
        ("parley members remove review ", "author tester"),
        ("parley prompt review --with author,", "author,tester"),
        ("parley recv other --as ", "human"),
        ("parley recv ../x --as ", ""),
        ("parley send review -m ", ""),
        ("parley setup pi c", "claude codex copilot"),
        ("parley completion ", "bash zsh fish"),
        ("parley --log-level ", "debug"),
        ("parley --v", "--version"),
        ("parley nonsense ", ""),
    ],
)
def test_candidates(stocked, line, expected):
    assert set(candidates(line)) == set(expected.split())


def test_an_unknown_shell_is_refused(world):
    assert "fish" in world.refusal("completion", "csh")["error"]


def test_local_names_are_not_offered_for_a_daemon_elsewhere(world):
    world.join("a")
    asking = ("completion", "bash", "--line=parley recv c --as ")
    assert world.run(*asking).out == "a\nhuman\n"
    assert world.run(*asking, env={"PARLEY_SOCKET": world.runtime / "link"}).out == ""
