"""What the tests of the person share: a `notify.command` that keeps what it gets, and a team."""

import json
import time

from tests.support import json_lines, until
from tests.wake.agents import Claude


def configure(world, **notify):
    world.config.parent.mkdir(parents=True, exist_ok=True)
    world.config.with_suffix(".new").write_text(json.dumps({"notify": notify}))
    world.config.with_suffix(".new").replace(world.config)


class Phone:
    """Notifications are kept in order, so the next one shows any surplus."""

    def __init__(self, world):
        self.path = world.home / "phone"
        self.path.touch()
        self._taken = 0
        configure(world, command=["sh", "-c", 'cat >> "$0"', str(self.path)])

    def next(self):
        until(lambda: self.path.read_text().count("\n") > self._taken, "a notification")
        self._taken += 1
        return json_lines(self.path.read_text())[self._taken - 1]


class Worker(Claude):
    """A session that has joined `c` as `role`."""

    def __init__(self, world, role="w", sid=None, *more):
        super().__init__(world, sid or f"s-{role}")
        self.set_state("busy")
        self.role = self.join(role, *more)

    def has_been(self, state, seconds=60):
        self.set_state(state)
        record = json.loads(self.record.read_text())
        record["statusUpdatedAt"] = int((time.time() - seconds) * 1000)
        self.record.with_suffix(".new").write_text(json.dumps(record))
        self.record.with_suffix(".new").replace(self.record)
