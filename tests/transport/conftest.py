import pytest

from tests.store.local import Local
from tests.support import World


@pytest.fixture
def c(world):
    return Local(world, "a", "b")


@pytest.fixture
def far(world, tmp_path):
    """Another machine, on which nothing may be stored."""
    far = World(tmp_path / "far")
    far.shortcuts, far.in_process = world.shortcuts, world.in_process
    yield far
    far.close()
    assert list(far.home.iterdir()) == []
