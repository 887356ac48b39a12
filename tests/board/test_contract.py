import codecs
import json

import pytest

from parley_client.board import contract
from parley_client.board.schemas import Invalid
from parley_client.errors import ParleyError

TASK = "Parse “café” menus.\nKeep it small."


def unit(name, **changes):
    return {
        "id": name,
        "goal": f"Build {name}",
        "scope": [f"src/{name}/**"],
        "after": [],
        "verify": ["python -m pytest"],
        "acceptance": ["It works"],
    } | changes


def plan(*listed, **changes):
    units = list(listed) or [unit("a")]
    return {"version": 2, "task": TASK, "units": units, "verify": ["make test"]} | changes


def problems(document, **options):
    with pytest.raises(Invalid) as caught:
        contract.parse(document, **options)
    return caught.value.problems


CLEAN = json.dumps(plan(), indent=2, ensure_ascii=False)
CRLF = CLEAN.replace("\n", "\r\n")
SAVED = {
    "CRLF": CRLF.encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "Notepad": codecs.BOM_UTF8 + CRLF.encode(),
    "PowerShell redirection": (CRLF + "\r\n").encode("utf-16"),
    "big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "blank lines and tabs": ("\n\n" + CLEAN.replace("\n", " \t\n\n") + "\n\n").encode(),
    "minified, escaped and sorted": json.dumps(plan(), sort_keys=True).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_gives_the_same_seal_however_it_was_saved(tmp_path, how):
    (tmp_path / "plan.json").write_bytes(SAVED[how])
    parsed = contract.parse(contract.read(tmp_path / "plan.json"), task=TASK)
    assert parsed.dump() == (CLEAN + "\n").encode()
    assert contract.parse(parsed.dump()) == parsed


BROKEN = {
    "save the file as UTF-8": CLEAN.encode("cp1252"),
    "empty": b"\xef\xbb\xbf\r\n",
    "no comments": "// my plan\n" + CLEAN,
    "trailing comma": '{"version": 2,}',
    "Markdown fence": f"```json\n{CLEAN}\n```",
    "straight double quotes": "{“version”: 2}",
    "line 3": CLEAN[:30],
    '"verify" appears twice': CLEAN[:-1] + ', "verify": []}',
    "keys are lower case": CLEAN.replace('"scope"', '"Scope"'),
    "must be an object": "[]",
    "nested too deeply": "[" * 500_000,
    "not valid Unicode": CLEAN.replace("Build", "\\ud800"),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(cause):
    assert cause in problems(BROKEN[cause])[0]


def test_a_huge_or_missing_file_is_refused(tmp_path):
    (tmp_path / "huge").write_bytes(b" " * 2**21)
    assert problems(contract.read(tmp_path / "huge")) == ["it is over 1 MiB"]
    with pytest.raises(ParleyError, match="No such file"):
        contract.read(tmp_path / "absent")


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (plan(version=1), "version must be 2"),
        (plan(version="2"), "version must be a whole number"),
        (plan(task=TASK + " "), f"from character {len(TASK) + 1}"),
        (plan(units=[]), "units is empty"),
        (plan(verify=[]), "verify is empty"),
        (plan(verify="make test"), "verify must be a list"),
        (plan(verify=["git push"]), "'git push' is refused"),
        (plan(unit("a", verify=["Run the tests and check that they pass."])), "a sentence"),
        (plan(unit("a", verify=["pytest && true"])), "shell syntax"),
        (plan(unit("a", verify=[])), "verify is empty"),
        (plan(unit("a", scope=[])), "scope is empty"),
        (plan(unit("a", scope=["../x"])), "'..'"),
        (plan(unit("a", goal=" ")), "goal is empty"),
        (plan(unit("a", acceptance=[""])), "acceptance is empty"),
        (plan(unit("a", id="../a")), "id must be"),
        (plan(unit("a", depends=["b"])), 'unknown key "depends"'),
        (plan(unit("a"), unit("b", id="a")), '2 units have the id "a"'),
        (plan(unit("a", after=["b"])), "no unit's id"),
        (plan(unit("a", after=["a"])), 'cycle through "a"'),
        (plan(unit("a", after=["b"]), unit("b", after=["a"])), 'cycle through "a", "b"'),
        (plan(unit("a"), unit("b", scope=["**/*.py"])), '"a" and "b" overlap'),
        (plan(*map(unit, "abcd")), "`max_units` is 3"),
        (plan(unit("a", scope=["x"] * 513)), "over 512"),
    ],
)
def test_each_fault_is_named_once(document, cause):
    (problem,) = problems(document, task=TASK, max_units=3)
    assert cause in problem


def test_a_slip_of_form_hides_no_other_problem():
    found = problems(plan(unit("a", goal=1, scope=["/x"]), unit("b", after=["b"]), verify=["rm x"]))
    assert len(found) == 4


def test_problems_cannot_act_on_a_terminal():
    assert all(map(str.isprintable, problems(plan(unit("a\x1b[2J\u202e\n")))))


def test_ordered_units_may_overlap_and_run_in_order():
    last = unit("c", after=["b"], scope=["src/a/x"])
    first = unit("a")
    del first["after"]
    parsed = contract.parse(plan(last, unit("b", after=["a"]), first, unit("d")))
    assert [each.id for each in parsed.ordered()] == ["a", "b", "c", "d"]
    assert parsed.before("c") == {"a", "b"}


def test_scopes_are_checked_against_the_project(tmp_path):
    project = tmp_path / "project"
    (project / "src").mkdir(parents=True)
    (project / "out").symlink_to(tmp_path)
    document = plan(unit("a", scope=["src", "out/**", "out", "src/new/**"]))
    directory, link = problems(document, project=project)
    assert "write src/**" in directory
    assert "leaves the repository" in link
