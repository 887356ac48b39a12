"""Shows a run as it goes: a line for each step, and in a terminal a live row for each unit."""

import shutil
import time
from contextlib import suppress

from parley_client.board import settings
from parley_client.board.ledger import State
from parley_client.board.mirror import advising
from parley_client.board.summary import steps
from parley_client.board.wording import DOING, lines, with_flags
from parley_client.cli.board.reports import cast_text, worded
from parley_client.cli.output import Output, OutputClosed
from parley_client.text.escaping import field


class Progress:
    """A closed output fails no step here. It interrupts the run, which then ends in good order."""

    def __init__(self, output: Output, *, live: bool) -> None:
        self._output = output
        self._live = live
        self._shown: int | None = None
        self._rows = 0
        self._since: dict[int, float] = {}

    def opened(self, run: str, artifacts: str, channel: str) -> None:
        join, send = advising(channel, "coordinator")
        self._output.note(
            "run_started",
            f"Run {run}. To advise it: {join}, then {send}",
            run=run,
            artifacts=artifacts,
            channel=channel,
        )

    def cast(self, chosen: settings.Settings) -> None:
        roles = settings.cast(chosen)
        self._output.note("run_roles", cast_text(roles), roles=roles)
        for warning in settings.warnings(chosen):
            self.warn(warning)

    def update(self, state: State) -> None:
        start = len(state.entries) - 1 if self._shown is None else self._shown
        self._shown = len(state.entries)
        if self._output.json:
            with suppress(OutputClosed):
                self._output.data(*map(worded, steps(state)[start:]))
            return
        history = [
            field(line)
            for entry in state.entries[start:]
            if entry.event != "claim" or (not self._live and entry.step != "assign")
            for line in lines(entry)
        ]
        self._draw(history, self._table(state) if self._live else [])

    def warn(self, text: str) -> None:
        self.clear()
        self._output.note("board_warning", with_flags(text))

    def clear(self) -> None:
        self._draw([], [])

    def _draw(self, history: list[str], rows: list[str]) -> None:
        text = "\n".join([*history, *rows])
        if self._rows:  # Up to the first row, and erase from there. Printing ends the line again.
            text = f"\r\x1b[{self._rows}A\x1b[J" + (text or "\x1b[A")
        self._rows = len(rows)
        if text:
            with suppress(OutputClosed):
                self._output.text(text)

    def _table(self, state: State) -> list[str]:
        if state.ended:
            return []
        width = max(map(len, state.units), default=0)
        rows = []
        for name, unit in state.units.items():
            if name in state.claims:
                attempt = f"attempt {unit.failures + 1} of {state.terms.attempts}"
                doing = f"{DOING[unit.step]}, {attempt}, {self._elapsed(state.claims[name])}"
            else:
                doing = "done" if unit.step == "done" else "waiting"
            rows.append(f"  {name:<{width}}  {doing}")
        # A row that wraps, or scrolls off the top, could not be erased.
        columns, height = shutil.get_terminal_size()
        if len(rows) > (room := max(height - 3, 0)):
            rows = sorted(rows, key=lambda row: row.endswith((" done", " waiting")))[:room]
        status = f"round {state.round} of {state.terms.rounds}, ${state.cost:.2f}"
        if "" in state.claims:
            status += f", {DOING[state.step]}, {self._elapsed(state.claims[''])}"
        return [row[: columns - 1] for row in [*rows, status]]

    def _elapsed(self, claim: int) -> str:
        now = time.monotonic()
        minutes, seconds = divmod(int(now - self._since.setdefault(claim, now)), 60)
        return f"{minutes}:{seconds:02}"
