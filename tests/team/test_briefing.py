"""What an agent is told, and whom the lane wakes in a team."""

import json
import re
import shlex

import pytest

from parley_client.lane import audience
from parley_client.lane.records import Records
from parley_client.store.home import Store
from parley_client.team import briefing
from parley_client.team.record import Member, Team
from parley_client.wake import excuses
from tests.lane.sample import Repository
from tests.support import WINDOWS
from tests.team.members import save_team

pytestmark = [
    pytest.mark.in_process,
    pytest.mark.skipif(WINDOWS, reason="A team needs POSIX."),
]
WORKERS = [("api", "codex"), ("ui", "pi")]
BRIEF = "Keep {braces}, $(this) and \x1b[2J as text."


def members():
    workers = [Member(role, agent, BRIEF, "", [], True, "/w", role) for role, agent in WORKERS]
    return [Member("lead", "claude"), *workers]


def join(world, channel, *roles):
    for role in roles:
        world.run("join", channel, "--as", role, "--sid", role, "--wake", "never")


def test_a_session_is_told_its_brief_roles_and_tasks(world):
    def remind(sid, source="compact", **options):
        event = json.dumps({"session_id": sid, "source": source})
        done = world.run("integrations", "remind", stdin=event, **options)
        return done.out + done.err

    assert remind("api") == "" and not world.store.exists()
    assert world.refusal("prompt")["code"] == "no_session"
    assert world.refusal("prompt", "--sid=api")["code"] == "not_joined"
    assert world.refusal("prompt", "--as=api")["code"] == "usage"
    join(world, "shop", "lead", "api", "ui")
    for to, title in [("ui", "Theirs"), ("api", 'Say "hi"\x1b.\nMore'), *[("api,ui", "Any")] * 16]:
        world.run("send", "shop", "--as=lead", "--sid=lead", "--task", "--to", to, "-m", title)

    by_hand = world.run("prompt", "--sid=api").out
    assert by_hand.startswith("You hold the role api on the Parley channel shop.")
    assert '#2 from lead, held by you: "Say \\"hi\\"' in by_hand and "Theirs" not in by_hand
    assert "For the other 2: parley tasks shop" in by_hand and "Nothing wakes you" in by_hand

    save_team(world, world.home, members(), lane=False)
    [told] = world.run("prompt", "--sid=api", "--json").json
    assert "Keep {braces}, $(this) and \\x1b[2J as text." in told["prompt"]
    assert "- ui (branch ui)" in told["prompt"] and len(told["tasks"]) == 17
    assert remind("api", "resume").strip() == told["prompt"]
    assert remind("api", "resume", env={"PARLEY_MEMBER": "shop/api"}) == ""


def test_the_briefed_commands_land_work_and_wake_only_whom_it_concerns(world):
    def run(role, start, **blanks):
        text = briefing.first_prompt(store, team, team.require(role))
        words = shlex.split(re.search(f"parley ({start}[^`\n]*)", text)[1])
        world.run(*(blanks.get(each, each) for each in words), cwd=repo.root)

    def told():
        log = world.run("messages", "log", team.lane_channel, "--json").json
        return [each.get("to") for each in log if "from" in each][-1]

    repo, store = Repository(world), Store(str(world.store))
    records = Records(repo.root)
    team = Team("shop", str(repo.root), members(), lane_channel=records.channel)
    team.members.append(Member("reviewer", "pi"))
    roles = [each.role for each in team.members]
    join(world, records.channel, *roles)
    audience.save(records.folder, audience.Crew("shop", roles))
    texts = {each.role: briefing.first_prompt(store, team, each) for each in team.members}
    assert [role for role in roles if "give your verdict" in texts[role]] == ["reviewer"]
    assert [role for role in roles if "lane_commit" in texts[role]] == ["api"]
    assert [role for role in roles if "end the goal's task" in texts[role]] == ["lead"]

    repo.branch("ui")
    run("ui", "lane submit")
    assert told() == ["reviewer"] and excuses.of(store, "shop", "ui").waits
    run("reviewer", "lane review", BRANCH="ui")
    assert told() == ["lane"]
    join(world, records.channel, "follower")
    repo.lane("land")
    mail = world.run("recv", records.channel, "--as=ui", "--sid=ui", "--last-seen=0").out
    assert "Landed ui" in mail and "approved" not in mail and told() == ["follower"]
    assert "run: parley send shop --as ui --done SEQ" in mail and "number on shop" in mail
    assert not excuses.of(store, "shop", "ui").waits
    for role in ("lead", "api"):
        assert world.run("inbox", "--sid", role, "--json").json[0]["unread"] == 0

    sent_back = repo.deliver("api", {"shared.txt": "mine\n"}, role="api")
    repo.commit({"shared.txt": "theirs\n"})
    repo.lane("land", code=3)
    mail = world.run("recv", records.channel, "--as=api", "--sid=api", "--last-seen=0").out
    assert "Rewake: api" in mail and "use those instead: lane_update" in mail
    repo.git("branch", "-f", "api", repo.branch("mended"))
    repo.lane("submit", "api", "--as", "api")
    mail = world.run("recv", records.channel, "--as=reviewer", "--sid=reviewer", "--last-seen=0")
    assert f"The lane sent {sent_back[:12]} back: conflict in shared.txt" in mail.out

    audience.save(records.folder, audience.Crew("shop", []))
    repo.deliver("later", approve=False)
    assert world.run("inbox", "--sid", "api", "--json").json[0]["unread"] == 1


def test_nobody_reviews_their_own_work():
    assert audience.reviewer(["lead", "api"], ["api"]) == "lead"
    assert audience.reviewer(["lead", "api", "review"], ["review", "lead"]) == "api"
    assert audience.reviewer(["solo"], ["solo"]) == "human"
