from contextlib import closing

import pytest

from tests.lane.sample import Repository
from tests.repo.shortcuts import QuickWorld
from tests.support import WINDOWS, may_take_shortcuts

collect_ignore_glob = ["*"] if WINDOWS else []  # The lane needs POSIX.


@pytest.fixture
def world(request, tmp_path):
    with closing(QuickWorld(tmp_path)) as world:
        world.shortcuts = may_take_shortcuts(request)
        yield world


@pytest.fixture
def repo(world):
    """The canonical checkout, on main, with a policy, a gate and a bare remote."""
    return Repository(world)
