"""Many processes race to claim tasks, on mixed routes, while the daemon is killed."""

import json
import sys
from subprocess import PIPE

import pytest

from tests.store.local import Local, line
from tests.support import until

TASKS, RACERS = 1000, 16

# Prints each claim that was confirmed, and for each refusal the holder that it named.
RACER = """
import json, re, sys
from parley_client import ParleyError
from parley_client.api.session import IN_DOUBT
from parley_client.operations.sending import send
from parley_client.transport.router import open_router

role, router, holders = sys.argv[1], open_router(), {}
sys.stdin.read()
for seq in range(1, int(sys.argv[2]) + 1):
    while seq not in holders:
        try:
            router.call(send, channel="c", role=role, sid=role, id=str(seq), text="Mine", ack=seq)
            holders[seq] = role
        except ParleyError as error:
            if error.code == "task_held":
                holders[seq] = re.search(r"held by (\\w+)", error.message)[1]
                assert holders[seq] != role
            elif error.code not in IN_DOUBT:
                raise
print(json.dumps(list(holders.values())))
"""


@pytest.mark.faults
def test_each_task_gets_one_holder(world):
    roles = [f"w{n}" for n in range(RACERS)]
    c = Local(world, "a", *roles)
    offer = line("Work", task={"event": "new"}).replace(b'"to":["b"]', b'"broadcast":true')
    c.append(offer * TASKS)
    daemon = world.start_daemon()
    racers = [
        world.spawn(
            *(sys.executable, "-c", RACER, role, TASKS),
            env={"PARLEY_DAEMON": "auto" if number % 2 else "never"},
            stdin=PIPE,
        ).process
        for number, role in enumerate(roles)
    ]
    for racer in racers:
        racer.stdin.close()

    def claims():
        return c.path.read_bytes().count(b'"claim"')

    for count in range(1, TASKS // 3):
        until(lambda count=count: claims() >= count, "another claim")
    daemon.kill()
    assert claims() < TASKS
    heard = [racer.stdout.read() or racer.stderr.read() for racer in racers]
    assert [racer.wait() for racer in racers] == [0] * RACERS, heard

    holders = [task["holder"] for task in world.call("tasks", "c", "--json").json]
    assert len(holders) == claims() == TASKS
    assert all(json.loads(each) == holders for each in heard)
    assert len(set(holders)) > 1
