import os
import subprocess

import pytest

from parley_client.repo.differences import between
from parley_client.repo.snapshots import WorkTree
from tests.repo.shortcuts import commit_files, copy_template
from tests.support import WINDOWS

collect_ignore_glob = ["*"] if WINDOWS else []


def _project(root):
    ignore = ".env\n*.log\nbuild/\nnode_modules/\n"
    commit_files(root, {"a.txt": "one\n", "tests/t.py": "assert 1\n", ".gitignore": ignore}, "Work")


def _inner(root):
    commit_files(root, {"inner.txt": "one\n"}, "Work")


class Repository:
    """A real repository, changed with plain git as a user or a worker would."""

    def __init__(self, root, build):
        self.root = root
        self.work = WorkTree(root, root.with_name(f"{root.name}-cache"))
        copy_template(build, root)

    def git(self, *arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@example.invalid")
        env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}
        command = ["git", *identity, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Work")

    def write(self, path, content="new\n"):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def inner(self, path):
        return Repository(self.root / path, _inner)

    def mark(self):
        self.before = self.work.snapshot()
        return self.before

    def since(self, fresh=False):
        self.after = self.work.snapshot(fresh=fresh)
        return between(self.root, self.before, self.after)


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path.resolve() / "project", _project)
