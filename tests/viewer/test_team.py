"""The team view, the person's mail, and how the viewer uses its terminal."""

import re
import shlex

import pytest
from rich.console import Console

from parley_client.viewer import bodies, channel_list, stuck
from tests.store.local import Local
from tests.support import REPOSITORY, TIMEOUT, posix_only, until
from tests.viewer.person import Person, on_asyncio
from tests.wake.agents import Claude, Role


def unread(channel):
    return channel.members()["human"]["unread"]


@pytest.mark.slow
@posix_only("Unix socket for Claude Code's inbox")
@on_asyncio
async def test_a_roles_state_and_task_show_although_no_channel_changes(routed):
    lead, agent = Local(routed, "lead"), Claude(routed, "s1")
    agent.set_state("busy")
    worker = agent.join("w")
    first = lead.send("Mend the parser", to="w", role="lead", task=True)
    lead.send("Test it", to="w", role="lead", task=True, after=[first])
    worker.append("", "On it", ack=first)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(channel_list, "REST", 10**9)
        async with Person(routed, channel=None) as person:
            await person.sees("▸ w     busy", "Mend the parser", "after #1")
            agent.set_state("blocked")
            await person.sees("Team · 1 blocked", "permission prompt")
            agent.set_state("killed")
            await person.sees("✗ w     gone", "holder is gone")
            await person.press("down", "down", "down", "enter")
            await person.sees("▌ Mend the parser", "task  claimed by w", "task  waiting")


@pytest.mark.slow
@posix_only("Unix socket for Claude Code's inbox")
@on_asyncio
async def test_a_holder_that_is_gone_rings_and_is_replaced_by_the_commands_shown(world):
    lead, agent = Local(world, "lead"), Claude(world, "s1")
    agent.set_state("busy")
    agent.join("w")
    lead.send("Mend the parser", to="w", role="lead", task=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stuck, "RING_AFTER", 0)
        async with Person(world, channel=None) as person:
            await person.sees("▸ w     busy", "Mend the parser", "Nothing waits for you.")
            agent.set_state("killed")
            await person.sees("For you (1)", "w  is gone", "holder is gone")
            assert person.bells == 1
            await person.press("enter")
            await person.sees("parley handoff", "parley join")
            handoff, join = map(shlex.split, re.findall(r"  parley (.*?)  ", person.screen()))
            world.run(*handoff)
            await person.press("escape")
            await person.sees("w  is vacant", "□ w     vacant", "role is vacant")
            await person.press("i")
            await person.says("Welcome")
            await person.until(lambda: not person.viewer.composer.text)
            person.viewer.clear_notifications()
            await person.sees("human → w hand-over note", "#3 human → w", "1 for you")
            Claude(world, "s2").run(*join)
            await person.sees("● w", "─ live ─")


def test_the_bell_waits_for_a_prompt_to_last_and_ignores_a_retry_that_fails(monkeypatch):
    roles = stuck.Stuck()

    def rings(at, state, since):
        monkeypatch.setattr(stuck, "monotonic", lambda: at)
        role = {"channel": "c", "role": "w", "state": state, "since": str(since), "tasks": []}
        return roles.take([role])

    looks = [
        *((1, "blocked", 0), (40, "blocked", 0)),  # From before the start.
        *((50, "blocked", 50), (70, "blocked", 70), (90, "blocked", 70), (100, "blocked", 70)),
        *((110, "limited", 110), (140, "limited", 110), (150, "busy", 150)),
        *((160, "limited", 160), (200, "limited", 160), (210, "idle", 210)),
        *((220, "gone", 220), (260, "gone", 220)),  # With no task.
        *((270, "limited", 270), (300, "limited", 270)),
    ]
    assert [look[0] for look in looks if rings(*look)] == [100, 140, 300]
    roles.dismiss(stuck.Place("c", role="w"))
    for state, listed in (("busy", 0), ("limited", 0), ("blocked", 1)):
        rings(310, state, 310)
        assert len(roles.listed()) == listed


@pytest.mark.slow
@on_asyncio
async def test_a_name_left_in_the_box_does_not_redirect_the_next_message(world):
    c = Local(world, "a", "b")
    c.send("Well?", to="human", role="b")
    async with Person(world, channel=None) as person:
        await person.sees("For you (1)")
        await person.press("down", "i")
        await person.sees("human → a")
        person.viewer.action_team()  # As a click would, with no Esc.
        await person.press("enter")
        await person.says("Yes")
        await person.sees("#2 human → b")


@pytest.mark.slow
@on_asyncio
async def test_a_long_queue_is_cut_short_and_x_dismisses_only_the_role(world):
    c = Local(world, "a", "b")
    for number in range(53):
        c.send(f"Step {number}", to="b", task=True)
    world.run("leave", "c", "--as", "b")
    c.send("Well?", to="human")
    async with Person(world, channel=None) as person:
        await person.sees("For you (2)", "53 tasks", "Tasks (53)")
        await person.press("down", "x")
        await person.sees("For you (1)", "Well?")
        await person.press("tab", "tab", "G")
        await person.sees("and 3 more: parley tasks c", " more ─╯")
    assert unread(c) == 1


@pytest.mark.slow
@on_asyncio
async def test_the_team_says_what_it_cannot_read(world):
    Local(world, "a", "b").send("Hello")
    file = world.channels / "c.jsonl"
    text = file.read_text()
    async with Person(world, channel=None) as person:
        await person.sees("1 unread")
        file.write_text(text, "utf-16")
        await person.sees("c cannot be read. Enter")
        await person.press("down", "enter")
        await person.until(lambda: "UTF-16" in person.viewer.transcript.placeholder)
        file.write_text(text)
        await person.press("t")
        await person.sees("1 unread")
        assert "cannot be read. Enter" not in person.screen()


@pytest.mark.slow
@posix_only("PARLEY_SOCKET")
@on_asyncio
async def test_no_state_stays_on_show_once_the_store_is_out_of_reach(world):
    world.start_daemon()
    world.join("a")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARLEY_SOCKET", str(world.socket))
        async with Person(world, channel=None) as person:
            await person.sees("a  unknown")
            world.daemon.kill()
            await person.sees("Team · cannot be read")
            assert "unknown" not in person.screen()


@pytest.mark.slow
@on_asyncio
async def test_one_key_leads_from_a_question_to_its_answer(world):
    c, d = Local(world, "a"), Local(world, "b", name="d")
    c.send("Tabs or spaces?", to="human")
    async with Person(world, channel=None) as person:
        await person.sees("For you (1)", "Tabs or spaces?")
        assert person.bells == 0
        d.send("Ship it?", to="human", role="b")
        await person.sees("For you (2)", "Ship it?")
        assert person.bells == 1
        await person.press("down", "enter")
        await person.sees("human → b · reply to #1", "▌ Ship it?", "1 for you")
        await person.says("Yes")
        await person.sees("↳ human #2")
        world.run("send", "d", "--as", "human", "--to", "b", "-m", "And from a shell")
        await person.sees("And from a shell")
        await person.says("@b And here again")
        await person.sees("#4 human → b")
        await person.press("escape", "escape")
        await person.sees("For you (1)")
        assert person.bells == 1
    assert (unread(c), unread(d)) == (1, 0)
    assert [text for _, text in d.recv()] == ["Yes", "And from a shell", "And here again"]


@on_asyncio
async def test_mail_on_the_screen_is_unread_until_a_key(world):
    c = Local(world, "a", "b")
    async with Person(world, channel=None, size=(200, 50)) as person:
        c.send("Are you there?", to="human")
        await person.sees("◆ #1 a → human", "For you (1)")
        c.send("Later")
        await person.sees("Later", "Members (3)")
        await person.press("down", "up")
        assert unread(c) == 1
        await person.press("]")
        await person.until(person.viewer.transcript.in_view)
        await person.press("G")
        assert unread(c) == 0
        await person.sees("Nothing waits for you.")


@pytest.mark.slow
@on_asyncio
async def test_reading_a_later_question_leaves_an_earlier_one_unread(world):
    c = Local(world, "a")
    c.send("First?" + "\nmore" * 20, to="human")
    for _ in range(10):
        c.send("Filler")
    c.send("Second?", to="human")
    async with Person(world) as person:
        await person.sees("Second?", "2 for you")
        await person.press("t")
        await person.sees("For you (1)", "First?")
        assert unread(c) == 2
        await person.press("x")
        await person.sees("Nothing waits for you.")
        assert unread(c) == 0


@pytest.mark.slow
@on_asyncio
async def test_more_mail_than_is_listed_is_counted_and_can_be_reached(world):
    c = Local(world, "a")
    for number in range(1, 41):
        c.send(f"Question {number}.", to="human")
    async with Person(world, channel=None) as person:
        await person.sees("For you (40)", "20 older")
        await person.press("down", "x")
        await person.sees("For you (39)")
        assert unread(c) == 40
        await person.press("g", "enter")
        await person.sees("▌ Question 1.")
        await person.press("t", "x")
        await person.sees("For you (19)")
        assert unread(c) == 19


@pytest.mark.slow
@on_asyncio
async def test_no_channel_moves_when_another_is_written_or_made(world):
    old = Local(world, "a", name="old")
    Local(world, "a", name="newer")
    async with Person(world, channel="old") as person:
        await person.sees("newer")
        places = [person.place_of(name) for name in ("▌  old", "   newer")]
        old.send("Hello")
        Local(world, "a", name="another")
        await person.sees("another", "Hello")
        assert [person.place_of(name) for name in ("▌  old", "   newer")] == places


@pytest.mark.slow
@on_asyncio
async def test_the_layout_follows_the_terminals_width(world):
    Local(world, "a", "b").send("Hello")
    async with Person(world, channel=None) as person:
        await person.sees("1 unread")
        assert "Hello" not in person.screen()
        await person.pilot.resize_terminal(200, 50)
        await person.sees("1 unread", "Hello", "Channels")
        await person.press("down", "i")
        await person.sees("human → a")
        await person.pilot.resize_terminal(80, 24)
        await person.until(lambda: "1 unread" not in person.screen())
        await person.says("Hi")
        await person.sees("#2 human → a")


@on_asyncio
async def test_stored_text_is_inert_in_the_team_view(world):
    hostile = "[b]x[/] \x1b]0;t\x07"
    Local(world, "a")
    Role(world, "a").append("human", hostile, task=True)
    async with Person(world, channel=None) as person:
        await person.until(lambda: person.screen().count(r"[b]x[/] \x1b]0;t\x07") == 2)


def drawn(body, width=20):
    return list(bodies.lines(body, Console(), width))


def test_code_keeps_its_spaces_and_is_folded_not_wrapped():
    lines = drawn("See:\n```python\nif x:\n\n    return one + two + three\n```\nDone.")
    assert [line.plain.rstrip() for line in lines] == [
        *("See:", " python", " if x:", "", "     return one + t", "↪wo + three", "Done."),
    ]
    assert [bool(line.style) for line in lines] == [False, *[True] * 5, False]
    assert len({str(span.style) for span in lines[2].spans}) > 2


@pytest.mark.parametrize("fence", ["```", "```html", "~~~~ [b]\x1b", "```raw"])
def test_code_is_inert_and_needs_no_end(fence):
    lines = drawn(f"{fence}\n[link=x]\x1b[2J\n``", width=40)
    assert [line.plain.strip() for line in lines[-2:]] == [r"[link=x]\x1b[2J", "``"]
    assert all(line.plain.isprintable() for line in lines)


def test_a_line_of_backticks_is_no_puzzle():
    line = "`" * 500_000 + "x" * 500_000 + "`"  # With backtracking, this takes many minutes.
    assert bodies._blocks(line) == [(None, [line])]


@pytest.mark.parametrize("name", ["watch.svg", "watch-wide.svg"])
def test_the_pictures_need_no_other_host_and_show_no_path_of_ours(name):
    picture = (REPOSITORY / "docs" / name).read_text(encoding="utf-8")
    assert re.findall(r"\w+://[^\"]*", picture) == ["http://www.w3.org/2000/svg"]
    assert not re.search(r"/(tmp|home|Users|var)/", picture)


def rang(window):
    """The same byte can end a command to the terminal."""
    return b"\a" in re.sub(rb"\x1b\][^\a\x1b]*\a", b"", window.shown)


@posix_only("terminal")
@pytest.mark.parametrize("code", [0, pytest.param(130, marks=pytest.mark.faults)])
def test_the_title_counts_mail_and_is_restored(world, code):
    from tests.terminals import terminal

    c = Local(world, "a")
    with terminal(world, "parley", "watch", script='exec "$@"') as window:
        window.expect("unknown")
        assert not rang(window)
        c.send("Well?", to="human")
        window.expect("\x1b]0;(1) parley")
        until(lambda: rang(window), "the bell")
        if code:
            window.process.terminate()
        else:
            window.type("q")
        assert window.process.wait(TIMEOUT) == code
        until(lambda: b"\x1b[23;0t" in window.shown, "the old title")
        assert window.shown.index(b"\x1b[22;0t") < window.shown.index(b"\x1b]0;")
    assert unread(c) == 1
