"""Who is in a team, from parley.toml or --roles."""

import os
import shutil

import pytest

from parley_client.errors import ParleyError
from parley_client.repo import project_file
from parley_client.store.home import Store
from parley_client.team import plan, record
from tests.lane.sample import Repository
from tests.support import WINDOWS

pytestmark = pytest.mark.skipif(WINDOWS, reason="A team needs POSIX.")

FILE = """\
[checks]
unit = "true"

[team]
channel = "shop"
[team.roles.lead]
agent = "Pi"
brief = '''
Split the goal.
Review.
'''
model = "default"
[team.roles.api]
agent = "codex"
model = "large"
args = ["--x", ""]
worktree = true
"""


@pytest.fixture
def make(world, monkeypatch):
    """Only `pi` and `codex` are installed."""
    agents = world.home / "agents"
    agents.mkdir()
    for name in ("pi", "codex"):
        (agents / name).touch(0o755)
    (agents / "git").symlink_to(shutil.which("git"))
    monkeypatch.setattr(os, "environ", world.env | {"PATH": str(agents)})
    return lambda cwd, **flags: plan.make(Store(str(world.store)), cwd, **flags)


def test_a_file_counts_before_it_is_committed_and_the_board_still_reads_it(world, make):
    repo = Repository(world)
    (repo.root / "parley.toml").write_bytes(b"\xef\xbb\xbf" + FILE.replace("\n", "\r\n").encode())
    (repo.root / "deep").mkdir()
    team = make(repo.root / "deep")
    lead, api = team.members
    assert (team.channel, team.root, team.lane_channel[:5]) == ("shop", str(repo.root), "lane-")
    assert (lead.agent, lead.brief, lead.model) == ("pi", "Split the goal.\nReview.", "")
    assert (lead.directory, api.args, api.branch) == (team.root, ["--x", ""], "parley/shop/api")
    record.save(Store(str(world.store)), team)
    assert make(repo.root / api.directory / "src") == team

    flagged = make(repo.root, roles=" lead=codex, api=pi,new=PI,", channel="other").members
    assert [each.worktree for each in flagged] == [False, True, True]
    assert (flagged[0].brief, flagged[1].model, flagged[1].args) == (lead.brief, "", [])

    repo.commit({"parley.toml": FILE.replace("codex", "newer")})
    assert [*project_file.read(repo.root).checks] == ["unit"]
    with pytest.raises(ParleyError, match="belongs at the top"):
        project_file.parse(f"{FILE}outputs = []".encode())

    (repo.root / "parley.toml").unlink()
    repo.git("rm", "-q", "--cached", "lane-policy.json")
    repo.git("commit", "-qm", "No lane")
    with pytest.raises(ParleyError, match="git add lane-policy"):
        make(repo.root, roles="a=pi")
    (repo.root / "lane-policy.json").unlink()
    assert not any(each.worktree for each in make(repo.root, roles="a=pi,b=pi").members)


def test_mistakes_are_named(world, make):
    root = world.home / "My Shop.v2"
    root.mkdir()
    assert make(root, roles="a=pi").channel == "my-shop-v2"
    for roles, said in {
        "": "No team is described .* --roles lead=codex,worker=pi",
        ",": "names no role",
        "lead": "ROLE=AGENT",
        "a=pi,a=codex": "twice",
        "a=pi,A=pi": "letter case",
        "Human=pi": "the person's",
        "lane=pi": "the lane's",
        "a/b=pi": "no valid name",
        "-a=pi": "flag",
        "a=vim": "no agent",
        "a=claude": "`claude` is not on PATH. Install it, or use codex, pi",
        ",".join(f"r{n}=pi" for n in range(33)): "at most 32",
    }.items():
        with pytest.raises(ParleyError, match=said):
            make(root, roles=roles)
    for old, new, said in [
        ('"shop"', '"a b"', "line 5: team.channel is no valid name"),
        ('"shop"', "shop", "line 5: .*put text in quotes"),
        ('"codex"', '"codx"', "line 14: .*did you mean codex"),
        ('agent = "codex"', "", "line 13: team.roles.api has no agent"),
        ("roles.api", "roles.lead", "line 13: .*twice"),
        ("roles.api", "roles.LEAD", "line 13: .*letter case"),
        ("roles.api", "roles.human", "line 13: .*the person's"),
        ("roles.api", "api", r"line 13: .*write \[team.roles.api\]"),
        ("= true", '= "yes"', "line 17: .*true or false"),
        ('["--x", ""]', '"--x"', "line 16: .*must be a list"),
        ("worktree", "worktrees", "line 17: .*did you mean worktree"),
    ]:
        (root / "parley.toml").write_text(FILE.replace(old, new))
        with pytest.raises(ParleyError, match=said):
            make(root)
