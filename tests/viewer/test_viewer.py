"""The viewer under Textual's pilot, beside real commands."""

import asyncio
import os
import subprocess
from contextlib import closing
from unittest.mock import patch

import pytest
from textual.events import Key, MouseScrollDown, MouseScrollUp

from parley_client.errors import ParleyError
from parley_client.transport.router import open_router
from parley_client.viewer.speaking import Speaker, addressed
from tests.bench.measuring import fill
from tests.support import posix_only
from tests.viewer.person import Person, on_asyncio
from tests.wake.agents import Claude


def unread(world):
    members = world.call("members", "list", "c", "--json").json
    return {member["role"]: member["unread"] for member in members}


@on_asyncio
async def test_a_person_follows_and_answers_and_no_agent_has_read_anything(routed):
    routed.join("a", "b")
    routed.send("a", "b", "Ready?")
    async with Person(routed) as person:
        await person.sees("#1 a → b", "Ready?", "○ b                   1")
        assert unread(routed) == {"a": 0, "b": 1}
        routed.run("send", "c", "--as", "b", "--ack", 1, "-m", "Looking")
        await person.sees("✓ acknowledges #1 Ready?", "✓ b #2")
        await person.press("o", "r")
        await person.sees("human → a · reply to #1")
        await person.says("Go on")
        await person.sees("↩ replies to #1 Ready?", "↳ human #3")
        routed.send("a", "human", "Thanks")
        await person.sees("Thanks")
        await person.press("escape", "G")
        await person.until(lambda: unread(routed)["human"] == 0)
    assert unread(routed) == {"a": 2, "b": 0, "human": 0}
    reply = routed.recv("a")[-1]
    assert (reply["from"], reply["text"], reply["replyTo"]) == ("human", "Go on", 1)


@on_asyncio
async def test_a_channel_that_the_store_lacks_is_pointed_out(world):
    async with Person(world) as person:
        await person.sees("The store", "PARLEY_HOME")
        world.join("a")
        await person.until(lambda: "The store" not in person.screen())


@on_asyncio
async def test_bodies_are_text_in_the_transcript_in_full_and_in_search(world):
    world.join("a", "b")
    world.send("a", "b", "[b]x[/] [/y] \x1b[2J\u202e" + "\nline" * 20 + "\nthe end")
    spelled = r"[b]x[/] [/y] \x1b[2J\u202e"
    async with Person(world) as person:
        await person.sees(spelled, "Enter shows the rest")
        await person.press("enter", "end")
        await person.sees("the end")
        await person.press("escape", "/", "[", "/")
        await person.sees(spelled, "1 found")
        await person.press("escape")
        world.run("drop", "c", "--as", "a", "--seq", 1, "--yes")
        await person.sees("No messages yet")


@pytest.mark.slow
@on_asyncio
async def test_a_long_channel_is_read_a_window_at_a_time(world):
    fill(world, "c", 2000)
    async with Person(world, channel=None) as person:
        await person.sees("1,000 unread")
        await person.press("]")
        await person.sees("Step 2000 is")
        await person.press("g")
        await person.sees("▌ Step 1 is", "1,999 newer")
        await person.press("/")
        person.viewer.screen.query_one("Input").value = "STEP 1234 "
        await person.sees("1 found")
        await person.press("enter")
        await person.sees("▌ Step 1234 is", "Step 1233 is", "Step 1235 is")
        view = person.viewer.transcript
        assert len(view.window.messages) < 200
        view.action_step(-60)
        await person.until(lambda: view.window.messages[0]["seq"] < 1174)
        world.send("a", "b", "Later")
        await person.sees("▌ Step 1174 is", "827 newer")
        await person.press("G")
        await person.sees("▌ Later", "live")


@on_asyncio
async def test_a_refused_draft_is_kept_and_stays_with_its_channel(world):
    world.join("a", channel="d")
    world.join("a")
    async with Person(world) as person:
        await person.until(lambda: len(person.viewer.channels.names) == 2)
        await person.press("i")
        await person.says("@z hello")
        await person.sees("z is not here. Members: a.")
        await person.press("escape", "]")
        assert (person.viewer.channel, person.viewer.composer.text) == ("d", "")
        await person.press("q")
        await person.sees("A draft on c is not sent")
        await person.press("[")
        assert person.viewer.composer.text == "@z hello"
    assert unread(world) == {"a": 0}


@posix_only("Unix socket for Claude Code's inbox")
@on_asyncio
async def test_speaking_wakes_an_agent_even_from_that_agents_shell(world):
    agent = Claude(world, "s1")
    agent.join("a")
    with patch.dict(os.environ, {name: str(value) for name, value in agent.env.items()}):
        async with Person(world) as person:
            await person.sees("● a")
            await person.press("i", "@", "tab")
            await person.says("Stop")
            assert "#1" in await asyncio.to_thread(agent.text)
            agent.end()
            await person.sees("✗ a")
    assert [(m["sid"], m["to"], m["text"]) for m in world.log()] == [
        ("parley-watch", ["a"], "Stop")
    ]


@posix_only("lane")
@on_asyncio
async def test_the_lanes_queue_is_shown(world):
    repository = world.home / "shop"
    repository.mkdir()

    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        subprocess.run(command, cwd=repository, env=world.env, check=True, capture_output=True)

    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "Begin")
    world.run("lane", "init", "--gate", "true", cwd=repository)
    git("add", ".")
    git("commit", "-m", "Add the policy")
    git("switch", "-c", "fix")
    (repository / "file").write_text("x")
    git("add", ".")
    git("commit", "-m", "Fix")
    world.run("lane", "submit", "fix", "--as", "worker", cwd=repository)
    async with Person(world, directory=repository) as person:
        await person.sees("fix              queued")
        await person.press("b")
        await person.sees("lane queued fix", "from worker", "waits for")


def test_an_agents_role_is_refused_while_held_and_after_it_has_left(world):
    world.join("a", "b")
    world.send("a", "b", "Mine")
    world.run("leave", "c", "--as", "a")
    roster = (world.channels / "c.roster.jsonl").read_bytes()
    for role in "ab":
        with pytest.raises(ParleyError, match="another session's role"):
            Speaker(open_router(str(world.store)), role).say("c", "@all Hello", None)
    assert (world.channels / "c.roster.jsonl").read_bytes() == roster
    assert len(world.log()) == 1


@pytest.mark.parametrize(
    ("draft", "roles", "text"),
    [
        ("@a @b-2, hi @c", ["a", "b-2"], "hi @c"),
        ("@a,@b: hi", ["a", "b"], "hi"),
        ("@app.route fails", [], "@app.route fails"),
    ],
)
def test_only_leading_mentions_address_a_message(draft, roles, text):
    assert addressed(draft) == (roles, text)


def test_without_a_terminal_it_names_the_command_for_text(world):
    assert "parley messages log c --follow" in world.refusal("watch", "c")["error"]


def test_a_role_of_ones_own_has_read_only_as_far_as_was_shown(world):
    world.join("a")
    with patch.dict(os.environ, world.env), closing(open_router()) as router:
        speaker = Speaker(router, "maria")
        speaker.say("c", "Hello", None)
        shown = world.send("a", "maria", "On the screen")
        world.send("a", "maria", "Not drawn yet")
        members = world.run("members", "list", "c", "--json").json
        speaker.has_seen("c", members, shown)
        assert unread(world)["maria"] == 1
        world.run("admin", "prune", "--days", 0, "-y")
        speaker.has_seen("c", members, shown)  # An error would keep the stale roster for good.


def test_a_reply_to_a_role_that_has_left_draws_a_warning(world):
    world.join("a", "b")
    request = world.send("b", "a", "Bye")
    world.run("leave", "c", "--as", "b")
    with patch.dict(os.environ, world.env), closing(open_router()) as router:
        warnings = Speaker(router, "human").say("c", "Wait", request)
    assert warnings == ["Sent, but b has left. The message waits for it."]


@on_asyncio
async def test_the_box_names_its_key_only_while_that_key_would_not_be_typed(world):
    world.join("a")
    async with Person(world) as person:
        await person.sees("i to write")
        await person.press("i")
        await person.until(lambda: "i to write" not in person.screen())
        await person.press("escape")
        await person.sees("i to write")


@pytest.mark.slow
@posix_only("PARLEY_SOCKET")
@on_asyncio
async def test_a_person_follows_and_answers_through_a_socket_until_a_prune(world):
    world.start_daemon()
    world.join("a", "b")
    world.send("a", "b", "Ready?")
    with patch.dict(os.environ, PARLEY_SOCKET=world.socket, PARLEY_HOME=str(world.home / "none")):
        async with Person(world) as person:
            await person.sees("Ready?")
            await person.press("r")
            await person.says("Go on")
            await person.sees("↳ human #2")
            world.send("a", "human", "Thanks")
            await person.sees("Thanks")
            await person.press("escape", "G")
            await person.until(lambda: unread(world)["human"] == 0)
            world.run("admin", "prune", "--days", 0, "-y")
            await person.sees("No messages yet", "nobody")
    assert not (world.home / "none").exists()


@on_asyncio
async def test_search_shows_and_marks_what_it_matched_in_any_letter_case(world):
    world.join("a", "b")
    world.send("a", "b", "ß İ " * 100 + "die  Größe, die  GRÖSSE")
    async with Person(world) as person:
        await person.press("/")
        person.viewer.screen.query_one("Input").value = "die  grösse"
        await person.sees("1 found", "die Größe")
        result = person.viewer.screen.query_one("OptionList").options[0].prompt
        body = result.plain.index("\n")
        marked = [result.plain[start:end] for start, end, _ in result.spans if start > body]
        assert marked == ["die Größe", "die GRÖSSE"]


@on_asyncio
async def test_what_is_typed_before_there_is_a_channel_is_kept_for_the_first(world):
    async with Person(world, channel=None) as person:
        await person.press("i")
        await person.says("Hello")
        await person.sees("Not sent")
        world.join("a")
        await person.sees("○ a")
        await person.press("enter")
        await person.sees("#1 human → all")


@on_asyncio
async def test_a_reply_to_ones_own_message_goes_where_that_went(world):
    world.join("a", "b")
    world.send("a", "b", "Ready?")
    async with Person(world) as person:
        await person.sees("Ready?")
        await person.press("r")
        await person.says("Go on")
        await person.sees("↳ human #2")
        await person.press("escape", "r")
        await person.says("And test it")
        await person.sees("#3 human")
    assert world.log()[-1].get("to") == ["a"]


@pytest.mark.slow
@on_asyncio
async def test_the_mouse_selects_scrolls_and_opens(world):
    world.join("a", "b", channel="d")
    world.send("a", "b", "Elsewhere", channel="d")
    fill(world, "c", 30)
    async with Person(world) as person:
        await person.sees("▌ Step 30 is", "  d  ")
        await person.clicks("Step 28 is")
        await person.sees("▌ Step 28 is", "2 newer")
        await person.scrolls(MouseScrollUp, "Step 28 is")
        await person.sees("▌ Step 27 is")
        await person.scrolls(MouseScrollDown, "Step 28 is")
        await person.clicks("Step 28 is", times=2)
        await person.sees("─ #28 b → a")
        await person.clicks("back")
        await person.clicks("d    ")
        await person.sees("▌ Elsewhere")
        await person.clicks("search")
        await person.press("tab", *"p 12")
        await person.sees("1 found")
        await person.clicks("Step 12 is")
        await person.sees("▌ Step 12 is")
        await person.clicks("i to write")
        await person.press("q")
        assert person.viewer.composer.text == "q"


@on_asyncio
async def test_keys_that_arrive_together_act_in_order(world):
    world.join("a", "b")
    world.send("a", "b", "One")
    world.send("b", "a", "Two")
    async with Person(world) as person:
        await person.sees("▌ Two")
        for keys, request in (("kr", 1), ("Gr", 2)):
            for key in keys:
                person.viewer.post_message(Key(key, key))
            await person.sees("reply to #")
            assert person.viewer.composer.request["seq"] == request
            await person.press("escape")


@on_asyncio
async def test_a_channel_that_cannot_be_read_says_why_once_and_opens_when_mended(world):
    world.join("a", "b")
    world.send("a", "b", "Ready?")
    file = world.channels / "c.jsonl"
    text = file.read_text()
    file.write_text(text, "utf-16")
    async with Person(world) as person:
        await person.sees("UTF-16")
        assert "UTF-16" in person.viewer.transcript.placeholder
        assert len(person.viewer.screen.query("Toast")) <= 1
        file.write_text(text)
        await person.sees("Ready?", "Members (2)")
