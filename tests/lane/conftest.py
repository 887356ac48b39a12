from contextlib import closing

import pytest

from tests.lane.sample import Repository
from tests.repo.shortcuts import QuickWorld
from tests.support import WINDOWS

collect_ignore_glob = ["*"] if WINDOWS else []  # The lane needs POSIX.


@pytest.fixture
def world(tmp_path):
    with closing(QuickWorld(tmp_path)) as world:
        yield world


@pytest.fixture
def repo(world):
    """The canonical checkout, on main, with a policy, a gate and a bare remote."""
    return Repository(world)
