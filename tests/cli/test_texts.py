"""A text is taken as it is, and no doubt about where it came from passes in silence."""

import os
import socket
import subprocess

import pytest

from tests.cli.helpers import run
from tests.support import posix_only

pytestmark = pytest.mark.in_process

SEND = "send c --as a --to b --json"


@pytest.fixture
def scene(world):
    world.join("a", "b")
    (world.home / "notes").write_text("from a file")
    return world


def last(world):
    return world.log()[-1]["text"]


@pytest.mark.parametrize(
    ("words", "stored", "code"),
    [
        ("-m -", "-", "stdin_not_read"),
        ("--message=@-", "@-", "stdin_not_read"),
        ("-m /dev/stdin", "/dev/stdin", "stdin_not_read"),
        ("-m one --message two", "two", "text_repeated"),
        ("-m @notes", "@notes", "text_literal"),
        ("-m @docs/mistyped.md", "@docs/mistyped.md", "text_literal"),
        ("-m file://notes.md", "file://notes.md", "text_literal"),
        ("-m '< notes'", "< notes", "text_literal"),
        ("-m '$(cat notes)'", "$(cat notes)", "text_literal"),
        ("-m --close", "--close", "text_literal"),
    ],
)
def test_a_guess_stays_literal_and_is_pointed_out(scene, words, stored, code):
    assert list(run(scene, f"{SEND} {words}").notes) == [code]
    assert last(scene) == stored


def test_ordinary_text_raises_no_note(scene):
    for text in ("hello", "@b", "@b.", "@b see notes.md", "notes", "- a list", "--verbose", "<b>"):
        assert scene.run(*SEND.split(), "-m", text).err == "", text


@posix_only("way to look into a pipe")
def test_input_beside_a_text_is_pointed_out_and_left_unread(scene):
    reader, writer = os.pipe()
    ours, theirs = socket.socketpair()
    os.write(writer, b"piped")
    ours.send(b"sent")
    with open(reader, "rb") as pipe, open(writer), ours, theirs, open(scene.home / "notes") as file:
        for source in (pipe, theirs, file):
            sent = scene.start(*SEND.split(), "-m", "text", stdin=source).finish()
            assert list(sent.notes) == ["stdin_not_read"]
            assert os.read(source.fileno(), 100)
            assert last(scene) == "text"


@posix_only("shared file position")
def test_a_file_that_a_loop_is_reading_raises_no_note(scene):
    with open(scene.home / "notes", "rb", buffering=0) as file:
        file.read(4)
        assert scene.start(*SEND.split(), "-m", "text", stdin=file).finish().err == ""


@posix_only("pseudo-terminals")
@pytest.mark.faults
def test_an_idle_stdin_neither_blocks_nor_raises_a_note(scene):
    idle, open_end = os.pipe()
    ended, closed_end = os.pipe()
    keyboard, terminal = os.openpty()
    os.close(closed_end)
    os.write(keyboard, b"the next command\n")
    for source in (idle, ended, terminal):
        assert scene.start(*SEND.split(), "-m", "text", stdin=source).finish().err == ""
    for fd in (idle, open_end, ended, keyboard, terminal):
        os.close(fd)


@pytest.mark.faults
@posix_only("way to look into a pipe")
def test_a_send_that_waits_for_a_silent_pipe_says_so(scene):
    sending = scene.start(*SEND.split(), stdin=subprocess.PIPE, bufsize=0)
    assert b"reading_stdin" in sending.process.stderr.readline()
    sending.finish(stdin=b"late")
    assert last(scene) == "late"


def test_a_refusal_says_where_the_body_was_looked_for(scene):
    assert "stdin held no text" in run(scene, SEND, code=1).err
    assert "stdin was not read" in run(scene, f"{SEND} -m ''", code=1).err
    for stray in ("hello", "-", "-m hello world"):
        assert "in quotes after -m" in run(scene, f"{SEND} {stray}", code=1).err
    assert scene.log() == []


@posix_only("board or lane")
@pytest.mark.parametrize(
    "line",
    [
        "lane submit fix --as a --brief",
        "lane submit fix --as a --report",
        "lane review fix --as b --reject",
        "lane review fix --as b --changed",
        "lane respin fix --why",
        "board run --dry-run",
    ],
)
def test_the_other_texts_are_treated_alike(scene, line):
    scene.spawn("git", "init", "-q").finish()

    def notes(words):
        return run(scene, f"{line} {words} --json", code=1).notes

    assert "stdin_not_read" in notes("-")
    assert "text_literal" in notes("@notes")
    assert "in quotes" in notes("two words")["usage"]["error"]
    assert len(notes("ordinary")) == 1  # The refusal, as nothing is set up here.
    if line.startswith("lane"):
        assert "text_repeated" in notes(f"one {line.split()[-1]} two")
