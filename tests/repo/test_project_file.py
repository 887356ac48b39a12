import attrs
import pytest

from parley_client.errors import ParleyError
from parley_client.repo import project_file
from parley_client.repo.commands import Command
from parley_client.repo.project_file import ProjectFile, Role
from parley_client.structuring import structure
from tests.repo.shortcuts import init

WHOLE = """\
pass_variables = ["DATABASE_URL"]
outputs = ["junit.xml"]

[board.worker]
agent = "Codex"
model = "default"

[checks]
lint = "make lint"

[checks.unit]
command = "npx vitest run"
directory = "./packages/core/"
variables = { CI = "1", EMPTY = "" }

[worktree]
setup = [
    "npm ci",
    { command = "make", directory = "docs" },
]
copy = [".env"]
"""
MEANT = ProjectFile(
    roles={"worker": Role("codex", "default")},
    checks={
        "lint": Command("make lint"),
        "unit": Command("npx vitest run", "packages/core", {"CI": "1", "EMPTY": ""}),
    },
    pass_variables=["DATABASE_URL"],
    outputs=["junit.xml"],
    setup=[Command("npm ci"), Command("make", "docs")],
    copy=[".env"],
)


def refusal(read, *arguments):
    with pytest.raises(ParleyError) as caught:
        read(*arguments)
    assert caught.value.code == "bad_project_file"
    return caught.value.message


@pytest.mark.parametrize("saved", [WHOLE, "\ufeff" + WHOLE.replace("\n", "\r\n").rstrip()])
def test_every_key_is_read_however_the_file_was_saved(saved):
    assert project_file.parse(saved.encode()) == MEANT


def test_a_run_can_keep_it():
    assert structure(attrs.asdict(MEANT), ProjectFile) == MEANT


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("right", "wrong", "line", "words"),
    [
        ('"default"', "default", 6, "put text in quotes"),
        ('"default"', "“default”", 6, "straight quotes"),
        ('"default"', "5", 6, "board.worker.model must be text"),
        ('model = "default"', 'agent = "pi"', 6, "twice"),
        ('[".env"]', '[".env"', 21, "end of the file"),
        ("outputs", "output", 2, "did you mean outputs?"),
        ("[worktree]", "[WorkTree]", 16, "did you mean worktree?"),
        ("board.worker", "board.reviewer", 4, "did you mean review?"),
        ('command = "npx', 'comand = "npx', 12, "checks.unit.comand is not a known key"),
        ('command = "npx vitest run"', "", 11, "checks.unit has no command"),
        ('"make lint"', '["make", "lint"]', 9, "must be a command"),
        ('"make lint"', '" "', 9, "is empty"),
        ('"make lint"', r'"make\u0000"', 9, "U+0000"),
        ("make lint", "make\u00a0lint", 9, "U+00A0"),
        ("lint =", "command =", 9, "belongs under [checks.NAME]"),
        ("lint =", r'"a\u001b b" =', 9, r"'a\x1b b' is no name"),
        ("copy =", "outputs =", 21, "belongs at the top"),
        ('"Codex"', '"claude-code"', 5, "did you mean claude?"),
        ('"./packages/core/"', '"a/../../b"', 13, "'..'"),
        ('"./packages/core/"', '"/srv"', 13, "not relative"),
        ('"./packages/core/"', '"packages/*"', 13, "wildcard"),
        ('"./packages/core/"', r'"packages\core"', 13, "path with /"),
        ('"docs"', '".git/hooks"', 19, "inside .git"),
        ('"npm ci"', "true", 18, "worktree.setup must be a command"),
        ('"npm ci"', '"""\nnpm ci\n""",\n# copy\n7', 22, "worktree.setup must be a command"),
        ('[".env"]', '".env"', 21, "must be a list"),
        ('[".env"]', '["../.env"]', 21, "'..'"),
        ('"junit.xml"', '"~/junit.xml"', 2, "not relative"),
        ('CI = "1"', "CI = 1", 14, "variables.CI must be text"),
        ('"DATABASE_URL"', '"A=b"', 1, "not the name of one variable"),
    ],
)
def test_a_mistake_is_named_with_its_line(right, wrong, line, words, line_end):
    document = WHOLE.replace(right, wrong).replace("\n", line_end).encode()
    _, problem = refusal(project_file.parse, document).splitlines()
    assert problem.startswith(f"- line {line}: ")
    assert words in problem


def test_several_mistakes_are_named_at_once():
    told = refusal(project_file.parse, "".join(f"k{n} = 1\n" for n in range(13)).encode())
    assert "line 10: k9 " in told
    assert told.endswith("and 3 more")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ("# one\n# é\n".encode("latin-1"), "line 2: it is not UTF-8"),
        (WHOLE.encode("utf-16"), "line 1: it is not UTF-8"),
        (b"\na = " + b"[" * 5000, "line 2: a value is nested"),
        (b"\n\na = " + b"1" * 5000, "line 3: a value is nested too deeply, or a number"),
        (b"\n" + b"#" * project_file.MAX_BYTES, "line 2: the file passes 64 KiB"),
    ],
    ids=["latin-1", "utf-16", "deep", "long", "large"],
)
def test_what_is_no_toml_is_refused(document, words):
    assert words in refusal(project_file.parse, document)


def test_only_the_committed_file_counts(repo):
    assert project_file.unused_edit(repo.root) is None
    file = repo.write("Parley.toml", WHOLE)
    assert "name it parley.toml" in project_file.unused_edit(repo.root)
    file = file.rename(repo.root / "parley.toml")
    assert "until you commit it" in project_file.unused_edit(repo.root)
    assert project_file.read(repo.root) == ProjectFile()
    repo.commit()
    repo.write("parley.toml", WHOLE.replace("\n", "\r\n"))
    assert project_file.unused_edit(repo.root) is None
    for change in (lambda: repo.write("parley.toml", "broken"), file.unlink):
        change()
        assert "The one in HEAD is used" in project_file.unused_edit(repo.root)
        assert project_file.read(repo.root) == MEANT
    assert project_file.read(repo.root, "HEAD~") == ProjectFile()


def test_a_link_is_not_followed(repo):
    repo.write("other.toml", WHOLE)
    (repo.root / "parley.toml").symlink_to("other.toml")
    repo.commit()
    assert "not a link" in refusal(project_file.read, repo.root)


def test_a_directory_may_not_leave_the_tree_by_a_link(repo):
    (repo.root / "packages").symlink_to("..")
    repo.write("parley.toml", WHOLE)
    repo.commit()
    assert "line 13: checks.unit.directory" in refusal(project_file.read, repo.root)


def test_a_repository_with_no_commit_has_no_file(tmp_path):
    init(tmp_path)
    assert project_file.read(tmp_path) == ProjectFile()
