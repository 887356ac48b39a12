"""The way from the viewer and from `status` to a member's window, with the real tmux."""

import os
import shutil
import subprocess

import pytest

from parley_client.store.home import Store
from parley_client.team import record, tmux
from parley_client.team.record import Member, Team
from parley_client.viewer.channel_pane import ChannelPane
from parley_client.viewer.work import Item
from tests.support import WINDOWS, until
from tests.viewer.person import Person, on_asyncio
from tests.wake.agents import Claude


def ask_tmux(*words):
    return subprocess.run(["tmux", *words], capture_output=True, text=True).stdout.strip()


@pytest.mark.slow
@pytest.mark.skipif(WINDOWS or not shutil.which("tmux"), reason="needs tmux")
@on_asyncio
async def test_a_blocked_member_shows_its_key_and_enter_leads_there(world):
    os.environ.pop("TMUX", None)
    os.environ["TMUX_TMPDIR"] = world.env["TMUX_TMPDIR"] = str(world.runtime)
    store, agent = Store(str(world.store)), Claude(world, "s1")
    agent.set_state("blocked")
    agent.join("api")
    agent.run("join", "lane-x", "--as", "api")
    record.save(store, Team("c", str(world.home), [Member("api", "claude")], lane_channel="lane-x"))
    session = tmux.Session(store, "c")
    try:
        windows = {each: ["sleep", "600"] for each in (tmux.VIEWER, "api")}
        session.start(windows, "/", world.env, keep_variables=False)
        said = world.run("status").out
        assert said.count("api  blocked") == said.count("! api") == 1
        assert "Ctrl-b 1 in the team's tmux session, or parley team attach c api" in said
        async with Person(world, channel=None) as person:
            await person.sees("For you (1)", "· 1 blocked", "Answer it in its window: Ctrl-b 1")
            await person.press("enter")  # From outside tmux.
            await person.sees("parley team attach c api", "parley team restart api")
            await person.press("escape")
            viewer = session.panes[tmux.VIEWER]
            os.environ.update(TMUX=f"{ask_tmux('display', '-p', '#{socket_path},#{pid}')},0")
            os.environ.update(TMUX_PANE=viewer.id)
            await person.press("enter")
            await person.until(lambda: ask_tmux("list-windows", "-F#{window_active}") == "0\n1")
            assert "team restart" not in person.screen()

            os.kill(session.panes["api"].pid, 15)
            until(lambda: "1" in ask_tmux("list-panes", "-s", "-F#{pane_dead}"), "the pane's end")
            agent.set_state("killed")
            await person.sees("For you (1)", "is gone")  # Although it has no task.
            await person.press("h")
            await person.sees("parley team up --channel c")
        assert "Start it again: parley team up --channel c" in world.run("status").out

        world.run("send", "c", "--as", "human", "--to", "api", "--task", "-m", "Go on.")
        tmux.Session(store, "c").start(
            {"api": windows["api"]}, "/", world.env, keep_variables=False
        )
        said = world.run("status").out  # As just after a restart.
        assert "If not: parley team restart api" in said and "team up" not in said
    finally:
        session.close([tmux.VIEWER, "api"])


@on_asyncio
async def test_a_teams_own_channel_comes_before_its_lanes_and_its_branches_differ(world):
    for channel in ("shop", "lane-x"):
        world.join("a", "b", channel=channel)
        world.send("a", "b", "Hello.", channel=channel)
    async with Person(world, channel=None, size=(120, 30)) as person:
        await person.sees("shop", "lane-x")
        assert person.viewer.query_one(ChannelPane).names == ["shop", "lane-x"]
    delivery = Item("lane", "parley/a-long-name/api", "landed", [])
    assert delivery.row(23).plain.split() == ["…/api", "landed"]
