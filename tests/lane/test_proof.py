import json

import pytest

from parley_client.harnesses.configuring import MESSAGING_COMMANDS
from parley_client.lane.records import Records
from tests.board.conftest import agents  # noqa: F401
from tests.board.fakes import edit
from tests.lane.commands import deliveries, land, mail, stored

PROOF = ("--check", "true", "--scope")


def submit(repo, branch, *options, **more):
    return repo.lane("submit", branch, "--as", "ann", *options, **more)


def notes(result):
    return {each["code"]: each for each in map(json.loads, result.err.splitlines())}


def test_checks_run_on_the_exact_tip_and_the_reviewer_sees_them_with_the_scope(repo):
    tip = repo.branch("work", {"src/a": "a", "docs/b.md": "b", "stray": "c"})
    (repo.root / "uncommitted").touch()
    checks = ["touch left-behind", "test -e src/a", "ls uncommitted", "rm stray", "true"]
    options = [f"--check={each}" for each in checks] + ["--scope=src", "--scope=**/*.md"]
    done = submit(repo, "work", *options, "--json", code=3)
    [given] = done.json
    assert [(each["passed"], each["tip"]) for each in given["checks"]] == [
        (passed, tip) for passed in (True, True, False, False, False)
    ]
    assert given["outside_scope"] == notes(done)["outside_scope"]["paths"] == ["stray"]
    assert "No such file" in done.err and "work_kept" not in notes(done)
    for shown in (repo.lane("status").out, mail(repo, None)[-1]):
        assert "check `test -e src/a` passed" in shown and "FAILED: `ls uncommitted`" in shown
        assert "`rm stray` changed the tree" in shown and "`true` did not run" in shown
        assert "scope: src, **/*.md" in shown and "OUTSIDE its scope: stray" in shown
    assert "\n" not in repo.git("worktree", "list")
    repo.lane("review", "work", "--as", "bob", "--approve")
    assert land(repo)["work"]["state"] == "landed"  # The policy does not require proof.


def test_required_proof_is_passed_checks_on_this_tip_within_a_scope(repo):
    repo.set_policy(require_proof=True, require_reviewer=False)
    repo.branch("work", {"a": "1", "lane-policy.json": "{}"})  # Its own policy has no say.
    for options, code, gap in [
        ((), 0, "no check has run on this tip, and no scope"),
        ((*PROOF, "a"), 0, "outside its scope"),
        (("--check", "false", "--scope", "*"), 3, "`false` exited with 1"),
    ]:
        assert (
            gap
            in notes(submit(repo, "work", *options, "--json", code=code))["proof_needed"]["note"]
        )
        assert not land(repo) and gap in deliveries(repo)["work"]["waits_for"]
    assert "waits for the lane" in submit(repo, "work", "--check", "true").out
    repo.branch("work", {"shared.txt": "2"})
    assert "no check has run on this tip)" in submit(repo, "work").out and not land(repo)
    repo.branch("upper", base="work")
    assert "the proof of work, which" in submit(repo, "upper", *PROOF, "upper").out
    repo.branch("undoes", {"shared.txt": "one\ntwo\n"}, base="work")
    assert "OUTSIDE its scope: shared.txt\n" in submit(repo, "undoes", "--scope", "a").out
    submit(repo, "work", "--check", "true")
    assert [each["state"] for each in land(repo).values()] == ["landed", "landed"]


@pytest.mark.slow
def test_a_reviewers_commit_voids_the_proof_and_its_producer_is_told(repo, agents):  # noqa: F811
    repo.set_policy(require_proof=True)
    repo.branch("work", {"a": "1", "b": "1"})
    submit(repo, "work", *PROOF, "a")
    repo.git("branch", "-D", "work")
    agents.script("reviewer", edit({"c": "1"}, "changed: added c", sh='test -z "$GH_TOKEN"'))
    shown = repo.lane("review", "work", "--auto", env={"GH_TOKEN": "forge-secret"}).out
    assert "`true` passed\nscope: a\nOUTSIDE its scope: b" in agents.calls()[0].stdin
    assert "`true` is void" in shown and "OUTSIDE its scope: b, c" in shown and not land(repo)
    assert "parley lane submit work --as ann --check CMD --scope PATH" in mail(repo, "ann")[0]
    submit(repo, "work", *PROOF, "?")
    assert land(repo)["work"]["landing"]["acceptance"] == "reviewed by auto-reviewer"


@pytest.mark.slow
def test_a_tip_that_was_pushed_by_hand_can_be_reviewed(repo, agents):  # noqa: F811
    repo.branch("work")
    submit(repo, "work")
    pushed, records = repo.branch("pushed", base="work"), Records(repo.root)
    with records.editing() as book:
        book.deliveries[0].tip, book.deliveries[0].by_hand = pushed, True
    agents.script("reviewer", edit({"c": "1"}, "changed: added c"))
    [given] = repo.lane("review", "work", "--auto", "--json").json
    assert given["review"]["tip"] == repo.tip("work") and repo.git("rev-parse", "work^") == pushed


def test_what_cannot_be_submitted_runs_no_check_and_records_nothing(repo):
    repo.branch("work")
    later, ran = repo.branch("later", base="work"), repo.world.home / "ran"
    for branch, option, code in [
        ("work", "--scope=../x", "usage"),
        ("work", "--check=a | b", "unsafe_command"),
        ("main", "--scope=x", "usage"),
        ("nothing", "--scope=x", "no_branch"),
    ]:
        options = ("--as", "ann", "--check", f"touch {ran}", option)
        assert repo.refusal("submit", branch, *options)["code"] == code
    move = f"git update-ref refs/heads/work {later}"
    assert repo.refusal("submit", "work", "--as", "ann", "--check", move)["code"] == "tip_moved"
    assert not ran.exists() and not deliveries(repo)


def test_set_up_pre_approves_no_command_of_the_lane():
    """`submit --check` runs any program."""
    assert not [each for each in MESSAGING_COMMANDS if "lane" in each.split()]


def test_submit_notes_what_would_send_the_branch_back(repo):
    repo.set_policy(require_lf=True)
    repo.branch("bare", {"dos": "a\r\n"}, message="No trailer")
    repo.branch("clash", {"shared.txt": "mine"}, message="No trailer")
    repo.branch("breaks", {"lane-policy.json": '{"strategy": "ff"}'})
    repo.commit({"shared.txt": "theirs"})
    repo.git("switch", "-qc", "link")
    (repo.root / "modules").symlink_to(repo.root / "node_modules")
    repo.git("add", "modules")
    repo.commit({"a": "a"})
    for branch, causes in {
        "bare": ["Provenance trailer", "CRLF"],
        "clash": ["conflict in shared.txt", "Provenance trailer"],
        "breaks": ["breaks lane-policy.json", '"strategy" is "ff"'],
        "link": ["modules"],
    }.items():
        said = submit(repo, branch).err
        assert all(cause in said for cause in ["would send", *causes]), said
    # A teammate's commit, which local main has yet to take in, is not the producer's.
    repo.git("update-ref", "refs/remotes/origin/main", repo.branch("mate", message="No trailer"))
    repo.branch("clean", base="mate")
    assert set(notes(submit(repo, "clean", "--scope", "clean", "--json"))) == {"channel"}


@pytest.mark.slow
def test_a_gate_gets_its_variables_and_directory_or_says_what_it_lacks(repo):
    script = 'echo "$SECRET_KEY"; : "${SECRET_KEY:?}"; test "$Mode" = quick'
    repo.commit({"web/test.sh": script})
    command = {"command": "sh test.sh", "directory": "web", "variables": {"Mode": "quick"}}
    repo.set_policy(gate=[command])
    repo.deliver("work")
    env = {"SECRET_KEY": "hunter2"}
    assert "It may need SECRET_KEY" in repo.refusal("land", env=env)["error"]
    assert "It may need SECRET_KEY" in repo.lane("release", env=env, code=3).out
    repo.set_policy(gate=[command | {"pass_variables": ["SECRET_KEY"]}])
    assert "started without" in repo.refusal("land")["error"]
    assert "started without" in deliveries(repo)["work"]["waits_for"]
    submit(repo, "work", "--check", "sh test.sh", "--check", "printenv SECRET_KEY", env=env)
    assert "gate passed" in repo.lane("land", env=env).out
    kept = everything_stored(repo)
    assert b"[SECRET_KEY]" in kept and b"hunter2" not in kept


@pytest.mark.slow
def test_no_command_gets_a_forges_token_and_no_record_a_secret(repo):
    seen = repo.world.home / "seen"
    repo.commit({"show.sh": f"env | tee -a {seen}", "parley.toml": 'pass_variables = ["GH_TOKEN"]'})
    repo.set_policy(publish="pull-request", setup=["sh show.sh"], gate=["sh show.sh"])
    names = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN"]
    env = {name: f"forge-secret-{name}" for name in names} | {"NPM_TOKEN": "registry-secret"}
    env["COPY"] = f"Bearer {env['GITEA_TOKEN']}"
    repo.branch("work")
    submit(repo, "work", "--check", "sh show.sh", "--check", "echo registry-secret", env=env)
    repo.lane("release", env=env)
    repo.set_policy(setup=["sh -c 'env; false'"])
    repo.lane("release", env=env, code=3)
    assert "forge-secret" not in seen.read_text() and seen.read_text().count("registry-secret") == 2
    kept = everything_stored(repo)
    assert b"NPM_TOKEN=[NPM_TOKEN]" in kept and b"-secret" not in kept


def everything_stored(repo):
    files = [*stored(repo, "").rglob("*"), *repo.world.channels.rglob("*")]
    return b"".join(each.read_bytes() for each in files if each.is_file())
