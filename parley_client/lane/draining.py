"""`land`: runs rounds until nothing more can be done, and with --watch again on each change.

Each round reads the policy anew, which says how it publishes. It starts from the records and from
git, so recovering from a kill is the same as running.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from parley_client.errors import ParleyError
from parley_client.lane import landing, policy, pulls, requeueing
from parley_client.lane.forges.interface import Later
from parley_client.lane.git import branches, moves
from parley_client.lane.lander import Lander
from parley_client.lane.policy import Policy
from parley_client.lane.records import Records

# A `stat` of the records, which works on any file system and for sandboxed writers.
_POLL = 0.05
# A look at the branches, which can make a delivery ready without touching the records.
_LOOK = 5.0
# Between tries while something is in the way, doubling. Each try may ask the remote.
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 30.0
_OUTAGES = ("forge_unavailable", "remote_failed")
# In a row, over about a minute.
_MOST_FAILURES = 5


class Drainer:
    def __init__(self, lander: Lander) -> None:
        self._lander = lander
        self._pushes = landing.Rounds(lander)
        self._pulls = pulls.Rounds(lander)
        self._ungated = lander.judge.ungated

    def drain(self) -> None:
        """Raises ParleyError `waiting` if an admitted delivery has to stay in the queue."""
        lander = self._lander
        lander.held.clear()
        lander.waits.clear()
        lander.look_again = None
        try:
            moves.recover(lander.root, lander.records.directory)
        except moves.Blocked as error:
            raise ParleyError("waiting", str(error)) from None
        more = True
        while more:
            rules = policy.load(lander.root)
            try:
                more = self._round(rules)
            finally:
                lander.report(rules)
        if lander.held:
            raise ParleyError("waiting", " ".join(dict.fromkeys(lander.held.values())))

    def _round(self, rules: Policy) -> bool:
        """False once there is nothing more to do."""
        lander = self._lander
        was_ungated, self._ungated = self._ungated, lander.judge.skips(rules)
        if was_ungated and not self._ungated:
            why = f'{policy.FILE} no longer has "allow_ungated": true, so the gate runs again.'
            lander.note("gate_required", why)
        try:
            if rules.publish == "push":
                return self._pushes.round(rules)
            why = f"{rules.main} now takes pull requests"
            if requeueing.unpushed(lander.records.read().deliveries) and lander.requeue(rules, why):
                return True
            return self._pulls.round(rules)
        except ParleyError as error:
            if error.code == "missing_variable":  # So that `status` and the channel say it too.
                _, _, ready = lander.ready(rules)
                lander.hold(ready, error.message)
            raise

    def finish(self, timeout: float | None, *, wait: bool = True) -> None:
        """Drains for as long as a forge and its checks are at work, but waits for no person.

        Raises ParleyError `waiting` or `timeout` if something has to stay in the queue.
        """
        lander, failures, has_waited = self._lander, 0, False
        deadline = time.monotonic() + (timeout or float("inf"))
        while True:
            seen, problem = _situation(lander.records), None
            try:
                self.drain()
            except ParleyError as error:
                problem = error
            # A forge that falters during a long wait gets a few more tries.
            falters = problem is not None and problem.code in _OUTAGES and has_waited
            failures = failures + 1 if falters else 0
            is_busy = any(each.on == "forge" for each in lander.waits.values())
            if not wait or not (failures <= _MOST_FAILURES if falters else is_busy):
                break
            if (left := deadline - time.monotonic()) <= 0:
                raise ParleyError("timeout", f"Time is up. {_in_words(lander)}")
            has_waited = True
            pause = max(lander.look_again or _FIRST_RETRY, 2**failures - 1, _asked_for(problem))
            _changes(lander.records, seen, min(pause, left))
        if lander.red_main:
            raise ParleyError("main_red", lander.red_main)
        if problem:
            raise problem
        if {each.on for each in lander.waits.values()} - {"merger", "stack"}:
            raise ParleyError("waiting", _in_words(lander))


def _in_words(lander: Lander) -> str:
    waits = (f"{branch} waits for {each.what}." for branch, each in lander.waits.items())
    return " ".join([*waits, "Run this again later, or keep at it with: parley lane land --watch"])


def _asked_for(problem: ParleyError | None) -> float:
    return problem.seconds if isinstance(problem, Later) else 0.0


def keep_landing(lander: Lander, report: Callable[[ParleyError], None]) -> NoReturn:
    """Drains the queue whenever it changes."""
    said, retry, drainer = "", _FIRST_RETRY, Drainer(lander)
    while True:
        seen = _situation(lander.records)
        try:
            drainer.drain()
        except ParleyError as error:
            if error.message != said:
                report(error)
            said, timeout, retry = error.message, retry, min(retry * 2, _LONGEST_RETRY)
        else:
            said, timeout, retry = "", float("inf"), _FIRST_RETRY
        if lander.red_main:
            report(ParleyError("main_red", lander.red_main))
            lander.red_main = ""
        if _changes(lander.records, seen, min(timeout, lander.look_again or timeout)):
            lander.judge.forget_reds()


def _changes(records: Records, seen: object, timeout: float) -> bool:
    deadline, stamp, looked = time.monotonic() + timeout, None, float("-inf")
    while time.monotonic() < deadline:
        current = _stamp(records)
        if current != stamp or time.monotonic() > looked + _LOOK:
            stamp, looked = current, time.monotonic()
            if _situation(records) != seen:
                return True
        time.sleep(_POLL)
    return False


def _stamp(records: Records) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = records.file.stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _situation(records: Records) -> object:
    """All that decides what is admitted, and none of what a fruitless try writes."""
    deliveries = [each for each in records.read().deliveries if each.is_open]
    tips = branches.tips(records.root) if deliveries else {}
    with suppress(ParleyError):
        main = tips.get(policy.load(records.root).main) if deliveries else None
        return main, [(d.id, d.at, d.state, d.review, tips.get(d.branch)) for d in deliveries]
    return None
