import pytest

from parley_client.errors import ParleyError
from parley_client.lane.git import remote


def hook(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_a_push_runs_the_users_hook_and_may_be_repeated(repo):
    old, new = repo.tip(), repo.branch("work")
    hook(repo.root / ".git/hooks/pre-push", "touch uploaded")
    for _ in range(2):
        remote.push(repo.root, "origin", "main", new, old)
    assert repo.remote_tip() == new
    assert (repo.root / "uploaded").exists()


def test_a_rewound_remote_is_not_overruled_and_a_newer_one_is_not_rewound(repo):
    start, dropped = repo.tip(), repo.branch("dropped")
    with pytest.raises(ParleyError, match="origin has main at"):
        remote.push(repo.root, "origin", "main", repo.branch("next", base="dropped"), dropped)
    assert repo.remote_tip() == start
    repo.git("push", "-q", "origin", "dropped:main")
    with pytest.raises(ParleyError, match="origin has main at"):
        remote.push(repo.root, "origin", "main", repo.branch("other"), dropped)
    assert repo.remote_tip() == dropped


@pytest.mark.parametrize(
    ("name", "script", "said"),
    [
        ("pre-receive", "echo protected; exit 1", "protected"),
        ("post-receive", "git update-ref refs/heads/main main~1", "origin has main at"),
    ],
)
def test_a_push_counts_only_once_it_is_read_back(repo, name, script, said):
    hook(repo.remote / "hooks" / name, script)
    with pytest.raises(ParleyError, match=said):
        remote.push(repo.root, "origin", "main", repo.branch("work"), repo.tip())
