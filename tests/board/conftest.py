import os
from contextlib import closing

import pytest

from tests.board.fakes import Agents
from tests.board.running import Board
from tests.board.sample import Project
from tests.repo.shortcuts import QuickWorld
from tests.support import WINDOWS, may_take_shortcuts

collect_ignore_glob = ["*"] if WINDOWS else []  # The board needs POSIX.


@pytest.fixture
def world(request, tmp_path):
    with closing(QuickWorld(tmp_path)) as world:
        world.shortcuts = may_take_shortcuts(request)
        yield world


@pytest.fixture
def agents(world):
    """The fake `claude` and `codex`, first on the world's PATH."""
    agents = Agents(world.home / "agents")
    world.env["PATH"] = os.pathsep.join([str(agents.bin), world.env["PATH"]])
    yield agents
    agents.close()


@pytest.fixture
def project(world):
    return Project(world, world.home / "project")


@pytest.fixture
def board(world, agents, project):
    return Board(world, agents, project)
