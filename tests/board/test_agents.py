"""The board and the lane know a harness only by its row and its capabilities."""

import re

import pytest

from parley_client.agents import calls
from parley_client.agents.choice import choose
from parley_client.errors import ParleyError
from parley_client.harnesses.one_shot import Capability, Question
from parley_client.harnesses.table import HARNESSES
from tests.support import REPOSITORY


def test_their_code_names_no_harness():
    names = re.compile("|".join(rf"(?<![a-z]){each.name}(?![a-z])" for each in HARNESSES), re.I)
    packages = ("agents", "board", "lane", "repo", "cli/board", "cli/lane")
    files = [f for each in packages for f in (REPOSITORY / "parley_client" / each).rglob("*.py")]
    assert files and [file for file in files if names.search(file.read_text())] == []


def test_what_no_harness_can_do_is_refused():
    with pytest.raises(ParleyError, match="no agent that can"):
        choose(*Capability)


async def test_an_agent_that_writes_is_never_given_a_read_only_question(tmp_path):
    writer, question = choose(Capability.CONFINED_WRITES), Question("Look.", "model", tmp_path)
    with pytest.raises(ValueError, match="cannot take"):
        await calls.ask(writer, question, timeout=1, records=tmp_path)
