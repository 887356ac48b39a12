import json

import pytest

from parley_client.board import verdict
from parley_client.board.schemas import Invalid
from parley_client.board.verdict import Blocker, Repair

GOOD = {"verdict": "GOOD", "blockers": [], "suggestions": ["Rename it"]}
BLOCKER = {"unit": "a", "path": "a.py", "problem": "Off by one"}
BAD = {"verdict": "BAD", "blockers": [BLOCKER], "suggestions": []}
BLOCKERS = [Blocker("a", "", "one"), Blocker("", "", "two")]


def test_sound_verdicts():
    assert verdict.parse(GOOD).good
    bad = verdict.parse(json.dumps(BAD))
    assert not bad.good
    assert bad.blockers == (Blocker(**BLOCKER),)


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "",
        "GOOD",
        [GOOD],
        {"verdict": "GOOD"},
        GOOD | {"verdict": "good"},
        GOOD | {"verdict": True},
        GOOD | {"verdict": ["GOOD"]},
        GOOD | {"blockers": [BLOCKER]},
        GOOD | {"blockers": None},
        GOOD | {"blockers": ""},
        GOOD | {"errors": ["I could not read the diff"]},
        BAD | {"blockers": []},
        BAD | {"blockers": ["wrong"]},
        BAD | {"blockers": [BLOCKER | {"problem": " "}]},
        '{"verdict": "BAD", "verdict": "GOOD", "blockers": [], "suggestions": []}',
        json.dumps(GOOD) + json.dumps(BAD),
        "It is not like this: " + json.dumps(GOOD),
    ],
)
def test_anything_else_is_no_verdict(answer):
    with pytest.raises(Invalid):
        verdict.parse(answer)


def assigned(*pairs):
    rows = [{"blocker": number, "unit": unit, "advice": "so"} for number, unit in pairs]
    return verdict.parse_repairs({"repairs": rows}, BLOCKERS, ["a", "b"])


def test_a_blocker_may_go_to_several_units_or_to_none():
    assert assigned((1, "a"), (1, "b"), (2, "")) == [
        Repair("a", BLOCKERS[0], "so"),
        Repair("b", BLOCKERS[0], "so"),
        Repair("", BLOCKERS[1], "so"),
    ]


def test_the_coordinator_can_neither_drop_nor_invent():
    with pytest.raises(Invalid) as caught:
        assigned((1, "new"), (0, "a"))
    assert caught.value.problems == [
        'the sealed contract has no unit "new"',
        "there is no blocker 0",
        "blocker 2 is left out",
    ]
