"""The policy as a table. Now is 1000, and #5 has been unread since 990 unless a row differs."""

import math

import pytest

from parley_client.wake import policy
from parley_client.wake.policy import DELIVERED, FAILED, SENDING, LastNotice, Mail
from parley_client.wake.settings import Settings

NOW = 1000.0
SETTINGS = Settings(limit=3, window_seconds=300, repeat_seconds=[60, 180], grace_seconds=45)
MAIL = Mail(read=0, newest=5, newest_at=990, unshown_at=990, shown_at=0, has_waiter=False)
NONE = LastNotice()
SENT = LastNotice(seq=5, attempt=1, state=DELIVERED, at=995.0, carrier="daemon", run="s")
NEWER = {"newest": 6}
SHOWN = {"unshown_at": None, "shown_at": 998}
FAILURE = {"state": FAILED, "failures": 1, "at": 999.0}
OFTEN = {"wakes": [800.0, 900.0, 950.0]}
DUE = (None, NOW)

# name: changes to the mail, changes to the last notice (None for none), hold and its end, attempt
TABLE = {
    "first mail": ({}, None, DUE, 1),
    "outstanding": ({}, {}, ("outstanding", 1055), 2),
    "outstanding covers newer mail": (NEWER, {}, ("outstanding", 1055), 2),
    "answered": (NEWER | {"read": 5}, {}, DUE, 1),
    "partly read is not answered": ({"read": 4}, {}, ("outstanding", 1055), 2),
    "first repeat": ({}, {"at": 940.0}, DUE, 2),
    "the gap grows": ({}, {"at": 940.0, "attempt": 2}, ("outstanding", 1120), 3),
    "last repeat": ({}, {"at": 820.0, "attempt": 2}, DUE, 3),
    "at rest": ({}, {"at": 1.0, "attempt": 3}, ("outstanding", math.inf), 1),
    "new mail ends the rest": (NEWER, {"attempt": 3}, DUE, 1),
    "being sent": (NEWER, {"state": SENDING}, ("sending", 1010), 2),
    "its courier died": ({}, {"state": SENDING, "at": 985.0}, DUE, 2),
    "failed": ({}, FAILURE, ("failed", 1001), 1),
    "failed often": ({}, FAILURE | {"failures": 99}, ("failed", 1059), 1),
    "failed a while ago": ({}, FAILURE | {"at": 998.0, "attempt": 2}, DUE, 2),
    "failed, newer mail": (NEWER, FAILURE | {"attempt": 2}, DUE, 1),
    "failed by another carrier": ({}, FAILURE | {"carrier": "sender"}, DUE, 1),
    "the session was restarted": ({}, {"run": "old"}, DUE, 1),
    "the clock was set back": ({}, {"at": 5000.0, "wakes": [5000.0] * 3}, DUE, 1),
    "a waiter is about to show it": ({"has_waiter": True}, None, ("grace", 1035), 1),
    "a stuck waiter": ({"has_waiter": True, "unshown_at": 955}, None, DUE, 1),
    "a waiter showed it": (SHOWN, None, ("grace", 1043), 1),
    "the grace is over": (SHOWN | {"shown_at": 955}, None, DUE, 1),
    "mail after a waiter's end": ({"shown_at": 998}, None, DUE, 1),
    "below the limit": ({}, {"seq": 0, "wakes": [600.0, 900.0, 950.0]}, DUE, 1),
    "at the limit": ({}, OFTEN | {"seq": 0}, ("slowed", 1250), 1),
    "a wake has aged": ({}, {"seq": 0, "wakes": [690.0, 700.0, 950.0]}, ("slowed", 1250), 1),
    "stays slowed": ({}, {"seq": 0, "slowed": True, "wakes": [950.0]}, ("slowed", 1250), 1),
    "calm again": ({}, {"seq": 0, "slowed": True, "wakes": [600.0]}, DUE, 1),
    "a day old": ({"newest_at": NOW - 86401}, None, ("stale", math.inf), 1),
    "old and new mail": ({"unshown_at": NOW - 86401}, None, DUE, 1),
}


def decide(mail, last, now=NOW):
    return policy.decide(mail, last, "daemon", "s", SETTINGS, now)


@pytest.mark.parametrize(("mail", "last", "hold", "attempt"), TABLE.values(), ids=TABLE)
def test_decide(mail, last, hold, attempt):
    decision = decide(MAIL._replace(**mail), NONE if last is None else SENT._replace(**last))
    assert (decision.hold, decision.until, decision.attempt) == (*hold, attempt)


def test_an_endless_exchange_settles_at_one_notice_per_window():
    last, read, times = NONE, 0, []
    for now in map(float, range(10, 1000, 10)):
        mail = MAIL._replace(read=read, newest=int(now), newest_at=now, unshown_at=read + 10)
        if not (due := decide(mail, last, now)).hold:
            last = policy.settled(policy.taken(last, mail, due, "daemon", "s", now), None, SETTINGS)
            read = mail.newest
            times.append(now)
    assert times == [10, 20, 30, 330, 630, 930]


def test_only_deliveries_count_towards_the_limit():
    failed = policy.settled(SENT, "no", SETTINGS)
    assert (failed.state, failed.error, failed.failures, failed.wakes) == (FAILED, "no", 1, [])
    mended = policy.settled(failed, None, SETTINGS)
    assert (mended.state, mended.error, mended.failures, mended.wakes) == (DELIVERED, "", 0, [995])
