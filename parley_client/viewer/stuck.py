"""The roles that cannot go on without the person: when to ring for one, and what can be done."""

from collections.abc import Iterable
from time import monotonic

from rich.text import Text

from parley_client.operations.attention import VACANT
from parley_client.operations.status import RoleStatus
from parley_client.operations.tasks import Listed
from parley_client.store.session_states import BLOCKED, BUSY, GONE, LIMITED
from parley_client.team.whereabouts import Window, Windows
from parley_client.text.command_lines import Blank, command
from parley_client.viewer import wording
from parley_client.viewer.rows import Place
from parley_client.viewer.wording import QUIET, excerpt

# Seconds. Most prompts are answered sooner, and a session that restarts seems gone for a moment.
RING_AFTER = 30.0

_CURES = {
    BLOCKED: "Answer it in its terminal",
    LIMITED: "Wait, or hand it over",
    GONE: "Resume it, or hand it over",
    VACANT: "Have a session join it",
}

# One stretch of a role's being stuck: its place, its state, and since when.
_Spell = tuple[Place, str, str | None]


def place_of(role: RoleStatus) -> Place:
    return Place(role["channel"], role=role["role"])


def _spell(role: RoleStatus) -> _Spell:
    """A limit outlasts the turns in which the role is tried again, but each prompt is news."""
    return place_of(role), role["state"], role["since"] if role["state"] == BLOCKED else None


class Stuck:
    def __init__(self) -> None:
        self.windows = Windows()
        self._roles: dict[_Spell, RoleStatus] = {}
        self._due: dict[_Spell, float | None] | None = None
        """When the bell is due for each. None once it is not."""
        self._dismissed: set[_Spell] = set()

    def take(self, roles: list[RoleStatus]) -> bool:
        """Returns whether to ring. What was so from the start is on the first screen."""
        self._roles = {_spell(each): each for each in roles if self.windows.needs_person(each)}
        now = monotonic()
        known = dict.fromkeys(self._roles) if self._due is None else self._due
        retried = {(place_of(each), LIMITED, None) for each in roles if each["state"] == BUSY}
        going_on = self._roles.keys() | (known.keys() & retried)
        self._dismissed &= going_on
        self._due = {spell: known.get(spell, now + RING_AFTER) for spell in going_on}
        ripe = {each for each in self._roles if (due := self._due[each]) and due <= now}
        self._due |= dict.fromkeys(ripe)
        return bool(ripe - self._dismissed)

    def listed(self) -> list[RoleStatus]:
        return [role for spell, role in self._roles.items() if spell not in self._dismissed]

    def dismiss(self, place: Place) -> None:
        self._dismissed |= {spell for spell in self._roles if spell[0] == place}

    def at(self, place: Place | None) -> RoleStatus | None:
        return next((each for each in self._roles.values() if place_of(each) == place), None)


def plea(role: RoleStatus, window: Window | None) -> Text:
    state, cure = role["state"], f"{_CURES[role['state']]}."
    if window and window.key and state == BLOCKED:
        cure = f"Answer it in its window: {window.key}"
    elif window:
        cure = f"{cure} h says how."
    return wording.row(wording.state(state, f"is {state}."), f" {cure}")


def _steps(role: RoleStatus, window: Window | None) -> list[tuple[str, str]]:
    """Each is a sentence, and the command that it leads up to."""
    if window:
        steps = [("Its window:", window.way)] if window.key else []
        if role["state"] in (GONE, VACANT) and not window.is_running:
            steps.append(("To start it again:", window.resume))
        fresh = "To hand it over to a new session, which --agent can give another harness:"
        return [*steps, (fresh, window.restart)]
    channel, name = role["channel"], role["role"]
    join = command("join", channel, role=name)
    if role["state"] == VACANT:
        return [("It gets the role's mail and tasks with:", join)]
    handoff = command("handoff", channel, role=name, note=Blank("'NOTE'"))
    return [
        ("To hand the role over, run this in any shell:", handoff),
        ("Then have its successor run:", join),
    ]


def advice(role: RoleStatus, tasks: Iterable[Listed], window: Window | None) -> Text:
    """What stands still, and the commands that get it going."""
    name, state, steps = role["role"], role["state"], _steps(role, window)
    facts = [
        Text(f"{_CURES[state]}."),
        wording.state(state, excerpt(role["detail"] or "")),
        wording.checkout(role),
    ]
    held = [
        Text.assemble((f"#{task['seq']} ", QUIET), excerpt(task["title"]))
        for task in tasks
        if task["holder"] == name
    ]
    return Text("\n\n").join(
        [
            Text("\n").join(filter(None, facts)),
            *(Text.assemble(f"{say}\n\n  ", (wording.inert(run), "bold")) for say, run in steps),
            *([] if window else [Text("A session of another harness adds --change-wake.", QUIET)]),
            Text("\n").join(held),
        ]
    )
