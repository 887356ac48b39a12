import json
import re

import pytest

from parley_client.errors import ParleyError
from parley_client.lane import policy
from parley_client.lane.policy import Policy
from parley_client.repo.commands import Command

TEXT = '{\n"gate": ["make test"],\n\n"require_lf": true\n}\n'


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("gate", "Gate").encode(),
    ],
)
def test_it_reads_the_same_however_it_was_saved(data):
    assert policy.parse(data) == Policy(gate=["make test"], require_lf=True)


@pytest.mark.parametrize("value", ["null", "0", '"false"', "[]", "true", "false"])
def test_only_a_plain_false_turns_review_off(value):
    read = policy.parse(b'{"require_reviewer": %s}' % value.encode())
    assert read.require_reviewer is (value != "false")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[]", "not a JSON object"),
        ('{"gates": []}', "gates"),
        (r'{"a\n\ud800": []}', r"a\\n\\ud800"),
        ('{"gate": "make"}', "gate"),
        ('{"gate": [], "GATE": []}', "twice"),
        ('{"setup": ["a && b"]}', "shell syntax"),
        ('{"remote": "--all"}', "remote"),
        ('{"remote": 1}', "remote"),
        ('{"main": "a..b"}', "main"),
        ('{"trailer": "Made by"}', "trailer"),
        pytest.param(" " * 70_000, "64 KiB", id="large"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(repo, text, cause):
    (repo.root / "lane-policy.json").write_text(text)
    refusal = repo.refusal("init")
    assert refusal["code"] == "bad_policy" and re.search(cause, refusal["error"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"require_prof": True}, 'you may mean "require_proof"'),
        ({"strategy": "ff"}, 'one of "merge", "squash", "rebase"'),
        ({"publish": None}, 'one of "push", "pull-request"'),
        ({"forge": ["github"]}, 'one of "github"'),
        ({"allow_ungated": "false"}, "true or false"),
        ({"require_proof": 1}, "true or false"),
        ({"merge": False}, 'needs "publish": "pull-request"'),
        ({"publish": "pull-request", "remote": None}, "need a remote"),
        ({"forge_url": "https://me:hunter2@example.com"}, "no user"),
        ({"forge_url": "example.com"}, "an address"),
        ({"gate": [{"directory": "a"}]}, "has no command"),
        ({"gate": [{"command": "a", "directory": "../b"}]}, "holds '..'"),
        ({"gate": [{"command": "a", "variable": {}}]}, "did you mean variables"),
        ({"setup": [{"command": "a", "variables": {"A": 1}}]}, "must be text"),
        ({"gate": [{"command": "a", "pass_variables": ["A=hunter2"]}]}, "not the name"),
        ({"gate": [{"command": "a", "pass_variables": ["A"], "variables": {"A": ""}}]}, "both"),
        (
            {"publish": "pull-request", "setup": [{"command": "a", "pass_variables": ["GH_PAT"]}]},
            "no command gets a forge's token",
        ),
    ],
)
def test_a_bad_value_or_combination_is_refused_with_its_cause(given, cause):
    with pytest.raises(ParleyError, match=re.escape(cause)) as refusal:
        policy.parse(json.dumps(given).encode())
    assert refusal.value.code == "bad_policy" and "me:hunter2" not in refusal.value.message


def test_a_policy_with_every_kind_of_key_reads_back_as_written():
    command = {"Command": "a && b", "directory": "web/", "variables": {"a": "", "A": "1"}}
    given = {"strategy": "Squash", "publish": "pull-request", "merge": False, "gate": [command]}
    read = policy.parse(json.dumps(given).encode())
    assert read.strategy == "squash"
    assert read.gate == [Command("a && b", "web", {"a": "", "A": "1"})]
    assert policy.parse(read.text().encode()) == read


@pytest.mark.parametrize("committed", [True, False])
def test_init_does_not_require_lf_of_a_repository_with_crlf(repo, committed):
    repo.git("rm", "-q", "lane-policy.json")
    repo.commit({"run.bat": "a\r\n"})
    if not committed:
        repo.git("rm", "-q", "--cached", "run.bat")
    assert not policy.init(repo.root, ["true"]).require_lf


def test_it_comes_from_main_and_not_from_a_branch_a_tag_or_the_files(repo):
    repo.git("switch", "-qc", "lax")
    repo.set_policy(main="lax", gate=[], require_reviewer=False)
    repo.git("tag", "main")
    assert policy.load(repo.root) == Policy(gate=["sh gate.sh"])


def test_main_may_have_another_name(repo):
    repo.git("branch", "-m", "trunk")
    assert "no such branch" in repo.refusal("status")["error"]
    repo.set_policy(main="trunk")
    repo.git("switch", "-qc", "lax")
    repo.set_policy(gate=[])
    assert policy.load(repo.root) == Policy(main="trunk", gate=["sh gate.sh"])


def test_init_writes_a_policy_to_commit_and_keeps_an_existing_one(repo):
    repo.git("rm", "-q", "lane-policy.json")
    repo.git("commit", "-qm", "No policy")
    repo.git("remote", "remove", "origin")
    repo.git("branch", "-m", "master")
    assert repo.refusal("init")["error"].endswith("--gate CMD")
    assert repo.refusal("status")["error"].endswith("parley lane init --gate CMD")
    assert repo.refusal("init", "--gate", "a | b")["code"] == "unsafe_command"
    assert "init --hook" in repo.lane("init", "--gate", "make test").out
    assert json.loads((repo.root / "lane-policy.json").read_text()) == {
        "main": "master",
        "remote": None,
        "gate": ["make test"],
        "release_gate": [],
        "setup": [],
        "require_reviewer": True,
        "trailer": "Provenance",
        "require_lf": True,
    }
    assert repo.refusal("status")["code"] == "no_policy"
    assert repo.refusal("init", "--gate", "true")["code"] == "policy_exists"
    repo.commit({"lane-policy.json": '{"main": "master"}'})
    assert policy.load(repo.root) == Policy(main="master", remote=None)


def test_a_delivery_that_breaks_the_project_file_goes_back(repo):
    repo.deliver("work", {"parley.toml": "pass_variables = 3\n"})
    assert "parley.toml" in repo.lane("land", code=3).out
