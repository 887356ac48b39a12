"""The team view: what waits for the person, what each role is doing, and the tasks."""

import textwrap
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.text import Text
from textual.containers import Vertical

from parley_client.operations.attention import VACANT
from parley_client.operations.status import RoleStatus
from parley_client.operations.tasks import Listed
from parley_client.store.records import epoch_seconds
from parley_client.store.roster import HUMAN, NEVER
from parley_client.store.session_states import BLOCKED, GONE, LIMITED
from parley_client.text.ages import age
from parley_client.text.command_lines import command
from parley_client.viewer import wording
from parley_client.viewer.channel_list import Team
from parley_client.viewer.mail import Mail
from parley_client.viewer.rows import Follower, Line, Place, Rows
from parley_client.viewer.stuck import Stuck, place_of, plea
from parley_client.viewer.wording import BAD, QUIET, Palette, excerpt, row

NO_CHANNEL = "No channels yet. To bring an agent to one: parley prompt CHANNEL --as ROLE"

_STUCK = (BLOCKED, LIMITED, GONE, VACANT)
_WIDEST_NAME = 16
_STATE = 9  # Cells, with the gap after the longest word.
_AGE = 3
_TICK = 10  # Seconds. Ages that counted each one would keep the screen, and a core, busy.
# From this many rows on, a role or a question has a second line.
_TALL = 36
# Of one channel. Every row is made anew at each look, so a long queue would keep a core busy.
_MOST_TASKS = 50
_MOST_NUMBERS = 3  # Of a role's tasks. More are only counted.


class TeamView(Vertical):
    def __init__(self, palettes: Mapping[str, Palette], follow: Follower) -> None:
        self.questions = Rows("For you", "questions", follow)
        self.roles = Rows("Team", "roles", follow)
        self.tasks = Rows("Tasks", "tasks", follow)
        super().__init__(self.questions, self.roles, self.tasks)
        self.questions.neighbours = {1: self.roles}
        self.roles.neighbours = {-1: self.questions, 1: self.tasks}
        self.tasks.neighbours = {-1: self.roles}
        self.tasks.display = False
        self.unreadable: list[str] = []
        """The channels that could not be read at the last look."""
        self.problem = ""
        """Why that look failed altogether, if it did."""
        self._palettes = palettes

    def on_mount(self) -> None:
        self.roles.show([_remark("Opening…")])

    def show(self, mail: Mail, stuck: Stuck, teams: Mapping[str, Team]) -> None:
        count = mail.count() + len(stuck.listed())
        self.questions.entitle(Text(f"For you ({count:,})" if count else "For you"))
        self.questions.set_class(count > 0, "waiting")
        self.questions.show(self._for_you(mail, stuck) or [_remark("Nothing waits for you.")])

        self._show_roles(teams)

        tasks = [task for team in teams.values() for task in team.tasks]
        self.tasks.entitle(Text(f"Tasks ({len(tasks):,})"))
        if not tasks and self.tasks.has_focus:
            self.screen.set_focus(self.roles)
        self.tasks.display = bool(tasks)
        self.tasks.show(self._task_lines(teams))

    def _show_roles(self, teams: Mapping[str, Team]) -> None:
        if self.problem:  # In place of the states, which may no longer be true.
            self.roles.entitle(row("Team", (" · cannot be read", BAD)))
            width = max(self.roles.size.width - 2, _WIDEST_NAME)
            self.roles.show([*map(_remark, textwrap.wrap(wording.inert(self.problem), width))])
            return
        states = Counter(each["state"] for team in teams.values() for each in team.roles)
        counts = [row(" · ", wording.state(s, f"{states[s]} {s}")) for s in _STUCK if states[s]]
        self.roles.entitle(row("Team", *counts))
        lines = [
            Line(Place(name), row((name, "bold"), (" cannot be read. Enter says why.", BAD)))
            for name in self.unreadable
        ]
        self.roles.show(lines + self._role_lines(teams) or [_remark(NO_CHANNEL)])

    @property
    def _is_tall(self) -> bool:
        return self.app.size.height >= _TALL

    def _for_you(self, mail: Mail, stuck: Stuck) -> list[Line]:
        """The questions, oldest first so that a new one moves no other, and then the roles."""
        lines = [
            Line(Place(channel), row((f"{channel}  ", QUIET), f"{count:,} older"))
            for channel, count in mail.unlisted().items()
        ]
        questions = sorted(mail.unread(), key=lambda each: epoch_seconds(each["ts"]) or 0)
        items: list[tuple[Place, str, str | None, Text]] = [
            (Place(q["channel"], q["seq"]), q["from"], q["ts"], Text(excerpt(q["excerpt"])))
            for q in questions
        ]
        items += [
            (place_of(each), each["role"], each["since"], plea(each, stuck.windows.of(each)))
            for each in stuck.listed()
        ]
        width = _width([name for _, name, _, _ in items])
        for place, name, ts, text in items:
            who = self._palettes[place.channel].name(name, "bold")
            where = row((f"  {place.channel[:_WIDEST_NAME]}", QUIET), " ", _age_of(ts), " ")
            if self._is_tall and place.role is None:
                lines += [Line(place, who, where), Line(place, row("  ", text))]
            else:
                lines.append(Line(place, row(_column(who, width), text), where))
        return lines

    def _role_lines(self, teams: Mapping[str, Team]) -> list[Line]:
        width = _width([each["role"] for team in teams.values() for each in team.roles])
        lines: list[Line] = []
        for channel, team in teams.items():
            if lines and self._is_tall:
                lines.append(Line(None, Text()))
            lines.append(Line(None, row((channel, "bold"))))
            agents = [each for each in team.roles if each["role"] != HUMAN]
            for each in agents:
                lines += self._role(each, team, width)
            if not agents:
                lines.append(Line(Place(channel), row(("  nobody", QUIET))))
        return lines

    def _role(self, role: RoleStatus, team: Team, width: int) -> list[Line]:
        place, state = place_of(role), role["state"]
        start = row(
            wording.state(state, f"{wording.STATE_MARKS.get(state, ' ')} "),
            _column(self._palettes[place.channel].name(role["role"], "bold"), width),
            _column(wording.state(state), _STATE - 1),
            _age_of(role["since"]),
            "  ",
        )
        unread = row((f" {role['unread']:,} unread " if role["unread"] else "", QUIET))
        detail = wording.state(state, excerpt(role["detail"] or ""))
        if state not in _STUCK:
            detail = Text(detail.plain, QUIET)
        held = [task for task in team.tasks if task["holder"] == role["role"]]
        numbers = row((f"{len(held):,} tasks ", QUIET))
        if len(held) <= _MOST_NUMBERS:
            numbers = row(*((f"#{task['seq']} ", QUIET) for task in held))
        title = excerpt(held[0]["title"]) if len(held) == 1 else ""
        if not self._is_tall:  # The task's title is in the list below, but the detail is not.
            if detail and (state in _STUCK or not held):
                return [Line(place, row(start, detail, "  ", numbers), unread)]
            return [Line(place, row(start, numbers, title), unread)]
        harness = "" if role["wake"] == NEVER else excerpt(role["wake"])
        first = row(start, numbers, title) if held else row(start, detail)
        second = Text(" · ", QUIET).join(
            part
            for part in (detail if held else Text(), Text(harness), wording.checkout(role))
            if part
        )
        return [Line(place, first, unread), Line(place, row(" " * (2 + width), second))]

    def _task_lines(self, teams: Mapping[str, Team]) -> list[Line]:
        tasks = [(task, team) for team in teams.values() for task in team.tasks[:_MOST_TASKS]]
        numbers = _width([f"#{task['seq']}" for task, _ in tasks])
        holders = _width([task["holder"] or "" for task, _ in tasks])
        is_one_channel = sum(bool(team.tasks) for team in teams.values()) == 1
        lines = [
            Line(
                Place(task["channel"], task["seq"]),
                row(
                    _column(Text(f"#{task['seq']}", QUIET), numbers - 1),
                    _column(wording.state(task["state"]), _STATE - 1),
                    _column(self._holder(task), holders - 1),
                    _age(task["age"] + time.time() - team.asked),
                    "  ",
                    excerpt(task["title"]),
                ),
                row(
                    _obstacle(task, team),
                    ("" if is_one_channel else f" {task['channel'][:_WIDEST_NAME]}", QUIET),
                    " ",
                ),
            )
            for task, team in tasks
        ]
        for channel, team in teams.items():
            if rest := len(team.tasks[_MOST_TASKS:]):
                more = f"and {rest:,} more: {command('tasks', channel)}"
                lines.append(Line(Place(channel), Text(more, QUIET)))
        return lines

    def _holder(self, task: Listed) -> Text:
        holder = task["holder"]
        return self._palettes[task["channel"]].name(holder) if holder else Text()


def _obstacle(task: Listed, team: Team) -> Text:
    """Why the task is not moving, if that is known."""
    if task["waitsFor"]:
        return Text(f" {wording.waits_for(task['waitsFor'])}", QUIET)
    state = next((each["state"] for each in team.roles if each["role"] == task["holder"]), "")
    whose = "role" if state == VACANT else "holder"
    return wording.state(state, f" {whose} is {state}" if state in _STUCK else "")


def _remark(text: str) -> Line:
    return Line(None, Text(text, QUIET))


def _width(names: Sequence[str]) -> int:
    """Of a column that holds them, with the gap after it."""
    return min(max(map(len, names), default=0), _WIDEST_NAME) + 2


def _column(text: Text, width: int) -> Text:
    text = row(text)
    text.truncate(max(1, width - 1), overflow="ellipsis", pad=True)
    return row(text, " ")


def _age_of(ts: str | None) -> Text:
    then = epoch_seconds(ts) if ts else None
    return Text(" " * _AGE) if then is None else _age(time.time() - then)


def _age(seconds: float) -> Text:
    return Text(age(seconds // _TICK * _TICK).rjust(_AGE), QUIET)
