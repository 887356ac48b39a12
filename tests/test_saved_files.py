"""Files as people and Windows editors save them: the same result, or a message with the cause."""

import codecs
import json

import pytest

from tests.store.local import line, snapshot

pytestmark = pytest.mark.in_process

SAME = {
    "Notepad": lambda text: text.replace("\n", " \r\n\r\n").rstrip().encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}
# Each is the cause that must be named, and the slip.
SLIPS = {
    "line 2 is not valid UTF-8: save the file as UTF-8": lambda text: text.encode("cp1252"),
    "use straight double quotes": lambda text: text.replace('"', "“", 1).encode(),
    "invisible character U+00A0": lambda text: text.replace(": ", ":\xa0").encode(),
    "write a path with /": lambda text: text.replace("é", "\\src").encode(),
    "are lower case": lambda text: text.replace('"é"', "True").encode(),
    "appears twice": lambda text: text.replace("{", '{"x": 1, "x": 1,', 1).encode(),
}
_UNIT = {"id": "a", "goal": "g", "scope": ["a"], "verify": ["make"], "acceptance": ["ok"]}


def config(world, data):
    (world.home / "config.json").write_bytes(data)
    return world.run("whoami", "--sid", "s", env={"PARLEY_CONFIG": "config.json"}).err


def contract(world, data):
    (world.home / "my plan (2).json").write_bytes(data)
    result = world.run("board", "validate", "my plan (2).json", "--json", code=None)
    return result.out + result.err


def policy(world, data):
    world.spawn("git", "init", "-q").finish()
    (world.home / "lane-policy.json").write_bytes(data)
    result = world.run("lane", "init", "--json", code=None)
    return result.out + result.err


# For each: its reader, a clean file, and what the reader says of that.
DOCUMENTS = {
    "config": (config, {"note": "é", "Trace": True}, "trace: "),
    "contract": (contract, {"task": "é", "version": 2, "units": [_UNIT], "verify": ["x"]}, '["a"]'),
    "policy": (policy, {"Main": "é", "gate": ["make check"]}, '"main":"\\u00e9"'),
}


def saved(document):
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_reads_the_same_from_any_editor(world, name):
    read, document, expected = DOCUMENTS[name]
    for editor, save in SAME.items():
        assert expected in read(world, save(saved(document))), editor


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_slip_in_a_document_is_named(world, name):
    read, document, expected = DOCUMENTS[name]
    for cause, save in SLIPS.items():
        said = read(world, save(saved(document)))
        assert cause in said and expected not in said


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tracing": True}, '"tracing"'),
        ({"updates": {"check": "no"}}, '"updates" takes'),
        ({"wake": {"grace_seconds": -1}}, "grace_seconds"),
    ],
)
def test_doctor_names_a_setting_that_has_no_effect(world, settings, cause):
    (world.home / "config.json").write_text(saved(settings))
    findings = world.run("doctor", "--json", env={"PARLEY_CONFIG": "config.json"}, code=None).json
    assert cause in next(each["detail"] for each in findings if each["check"] == "config")


@pytest.mark.parametrize(("name", "encoding"), [("c", "utf-16"), ("c.roster", "utf-16-be")])
def test_a_channel_in_utf16_is_refused_and_left_alone(routed, name, encoding):
    routed.join("a", "b")
    (routed.channels / "c.jsonl").write_bytes(line("é") * 70)  # Enough for a saved index.
    assert routed.send("a", "b", "last") == 71
    file = routed.channels / f"{name}.jsonl"
    text = file.read_text("utf-8")
    file.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    before = snapshot(routed.channels)
    for command in (
        "send c --as a --to b -m x",
        "recv c --as b --last-seen 0",
        "join c --as d --wake never",
    ):
        error = routed.refusal(*command.split())
        assert error["code"] == "bad_encoding" and f"{file.name} is in UTF-16" in error["error"]
    assert routed.run("channels", "list", "--json").notes["unreadable"]["channels"] == ["c"]
    if name == "c":  # With no roster to read, nobody is known to hold a role there.
        assert routed.run("inbox", "--as", "b", "--json").notes["unreadable"]["channels"] == ["c"]
    routed.run("admin", "prune", "--days", 0, "-y")
    assert f"{file.name} is in UTF-16" in routed.run("doctor", code=1).out
    assert snapshot(routed.channels) == before
    file.write_bytes(SAME["Notepad"](text))
    assert routed.send("a", "b", "next") == 72


def test_a_body_in_another_encoding_is_not_garbled_in_silence(world):
    world.join("a", "b")
    send = ("send", "c", "--as", "a", "--to", "b")
    assert world.refusal(*send, stdin=SAME["PowerShell"]("café\n"))["code"] == "bad_encoding"
    assert "not_utf8" in world.run(*send, "--json", stdin="café".encode("cp1252")).notes
    assert "not_utf8" not in world.run(*send, "--json", stdin="“café” \ufffd\r\n").notes
    assert [each["text"] for each in world.recv("b")] == ["caf\ufffd", "“café” \ufffd"]
