import psutil
import pytest

from parley_client.store.folder import Folder
from parley_client.store.lock import Lock
from tests.support import posix_only


@pytest.mark.parametrize("question", [Lock.is_taken, Lock.is_shared, Lock.held_since])
def test_a_holder_that_asks_about_its_lock_keeps_it(tmp_path, question):
    holder, other = (Lock(Folder(str(tmp_path)), "x.lock") for _ in range(2))
    assert not question(holder)
    assert holder.acquire(0)
    assert question(holder)
    assert holder.held and not other.acquire(0)
    holder.release()
    assert not question(other)


@posix_only("count of descriptors")
def test_a_second_acquire_by_the_holder_leaks_nothing(tmp_path):
    holder = Lock(Folder(str(tmp_path)), "x.lock")
    holder.acquire(0)
    before = len(psutil.Process().open_files())
    assert not holder.acquire(0)
    assert holder.held and len(psutil.Process().open_files()) == before
    holder.release()
