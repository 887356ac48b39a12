"""With the real programs, no mail counts as read that the model was not shown."""

import re
from functools import partial

import pytest

from tests.real.claude import Claude
from tests.real.codex import Codex
from tests.real.test_end_to_end import members

STOP = "STOP: do not push"


@pytest.fixture(params=[Claude, partial(Codex, sandboxed=False)], ids=["claude", "codex"])
def lead(request, world, model):
    world.run("setup", "--yes")
    world.join("worker")
    session = request.param(world, model)
    session.run("parley join c --as lead")
    return session


def advised(text):
    """The last `recv` line in it, as a model fills it in that has lost track."""
    return re.sub(r"<.* or (\d+)>", r"\1", re.findall(r"parley recv .*", text)[-1])


def test_the_seq_of_its_own_send_hides_no_mail(world, lead):
    world.send("worker", "lead", "The tests are red.", "--quiet")
    assert re.search(r"^2$", lead.run("parley send c --to worker -m 'Go on.'"), re.M)
    skipped = lead.run("parley recv c --last-seen 2")
    assert members(world)["lead"]["unread"] == 1
    assert "The tests are red." in lead.run(advised(skipped))
    assert members(world)["lead"]["unread"] == 0


@pytest.mark.parametrize("start", ["by the notice", "unbounded"])
def test_a_short_message_between_long_ones_reaches_the_model(world, model, lead, start):
    world.send("worker", "lead", "x " * 20_000, "--quiet")
    world.send("worker", "lead", STOP, "--quiet")
    world.send("worker", "lead", "y " * 20_000)
    line = advised(model.wait_for_notice(3))
    lead.wait_until_idle()
    if start == "unbounded":
        output = lead.run("parley recv c --last-seen 0")
        assert members(world)["lead"]["unread"] == 3
        # Claude Code shows only the start of so long an output, and then the notice's line holds.
        line = advised(output) if "parley recv" in output else line
    outputs = [lead.run(line)]
    for _ in range(2):
        outputs.append(lead.run(advised(outputs[-1])))
    assert [f"Checkpoint: {n}" in each for n, each in enumerate(outputs, 1)] == [True] * 3
    assert STOP in outputs[1]
    for output, letter in ((outputs[0], "x "), (outputs[2], "y ")):
        offset = int(re.search(r"--offset (\d+)", output)[1])
        assert (letter * 20_000)[:offset].strip() in output
    assert members(world)["lead"]["unread"] == 0
