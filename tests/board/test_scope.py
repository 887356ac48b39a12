import itertools
import os

import pytest

from parley_client.board import scope
from parley_client.repo.patterns import overlap


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("src/**", ["src/a", "src/a/b/.c", "src/new\nline"], ["src", "src2/a", "x/src/a", "SRC/a"]),
        ("./src/", ["src/a/b"], ["src"]),
        ("src/*.py", ["src/a.py", "src/.py"], ["src/a/b.py", "src/a.pyc", "src/a.py\n", "src/*"]),
        ("**/test_?.py", ["test_a.py", "a/b/test_b.py"], ["test_ab.py", "test_/.py"]),
        ("a/**/b", ["a/b", "a/x/y/b"], ["a/xb", "a/b/c", "a/**"]),
        ("app/[id]/page.tsx", ["app/[id]/page.tsx"], ["app/i/page.tsx"]),
        ("Makefile", ["Makefile"], ["a/Makefile", "Makefile/x", "*", "**", "Makefil?"]),
        ("caf\u00e9/**", ["cafe\u0301/a", os.fsdecode(b"caf\xc3\xa9/\xff")], ["cafe/a"]),
        ("**", ["a", ".env", "a/b"], []),
    ],
)
def test_matching(pattern, inside, outside):
    assert scope.problem(pattern) is None
    assert scope.outside([pattern], inside + outside) == outside


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("", "empty"),
        ("/etc/**", "not relative"),
        ("~/x", "not relative"),
        ("C:/x", "not relative"),
        ("src/../../x", "'..'"),
        ("src\\parser\\**", "backslash"),
        ("sub/.GIT/hooks/*", ".git"),
        ("src/**\r", "control"),
        ("src/** ", "space"),
        ("!tests/**", "exclusions"),
        ("src/*.{js,ts}", "separately"),
        ("src/**.py", "inside a name"),
        (".", "names no file"),
        ("a" * 301, "over 300"),
    ],
)
def test_refused_patterns(pattern, cause):
    assert cause in scope.problem(pattern)


def test_overlap_agrees_with_trying_every_path():
    parts = ["a", "b", "*", "a*", "*b", "?", "**"]
    patterns = parts + ["/".join(pair) for pair in itertools.product(parts, repeat=2)]
    paths = [
        "/".join(names)
        for depth in (1, 2, 3)
        for names in itertools.product(["a", "b", "ab"], repeat=depth)
    ]
    matched = {p: {path for path in paths if scope.covers([p], path)} for p in patterns}
    for one, other in itertools.combinations(patterns, 2):
        assert bool(overlap([one], [other])) == bool(matched[one] & matched[other])


def test_overlap_ignores_case_and_names_the_pair():
    assert overlap(["x", "README.md"], ["y", "readme.*"]) == ("README.md", "readme.*")


def test_a_pattern_cannot_make_matching_hang():
    assert not scope.covers(["*a" * 100 + "b"], "a" * 250)
    assert not scope.covers(["**/a/" * 40 + "b"], "a/" * 200 + "c")


@pytest.mark.parametrize("name", ["parley.toml", "Parley.TOML", "lane-policy.json"])
def test_no_scope_includes_a_file_that_may_name_any_command(name):
    for pattern in (name, f"./{name}", f"{name}/**"):
        assert "only a person" in (scope.problem(pattern) or scope.left_out([pattern])[0])
        assert (scope.problem(pattern) is None) == (name == "lane-policy.json")
    wide = ["**", "*.toml", "*", name]
    assert not any(map(scope.problem, wide[:-1]))
    assert scope.outside(wide, [name, f"{name}/a", f"docs/{name}"]) == [name, f"{name}/a"]
