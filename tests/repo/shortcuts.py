"""What makes the tests of the board, the lane and their repositories quick.

Loading the board takes longer than a small run, and building a repository longer than copying one.
"""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

from parley_client.cli.main import main
from tests.support import Result, World


class QuickWorld(World):
    """`run` calls the real command line in this process. `start` and `spawn` still make one."""

    def run(self, *arguments, code=0, env=None, cwd=None):
        # The environment and the directory are the whole process's.
        if threading.current_thread() is not threading.main_thread():
            return super().run(*arguments, code=code, env=env, cwd=cwd or self.home)
        variables = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            with ExitStack() as stack:
                stack.enter_context(patch.dict(os.environ, variables, clear=True))
                stack.enter_context(patch.object(sys, "argv", ["parley", *map(str, arguments)]))
                stack.enter_context(chdir(cwd or self.home))
                stack.enter_context(redirect_stdout(out))
                stack.enter_context(redirect_stderr(err))
                stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
                try:
                    status = main()
                except SystemExit as ending:
                    status = ending.code
            out.seek(0)
            err.seek(0)
            result = Result(status, out.read(), err.read())
        assert code in (None, result.code), result
        return result


def commit_files(root, files, message):
    """A new repository on main, with one commit. A file that starts with #! is executable."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        if text.startswith("#!"):
            (root / name).chmod(0o755)
    init(root)
    with (root / ".git/config").open("a") as config:
        config.write("[user]\n\tname = Test\n\temail = test@example.com\n")
    plain_git(root, "add", "--all")
    plain_git(root, "commit", "--quiet", "--message", message)


def init(root, *, bare=False):
    """Without git's sample hooks, which would be most of the files to copy and to hash."""
    root.mkdir(exist_ok=True)
    plain_git(root, "init", "--initial-branch=main", "--template=", *(["--bare"] if bare else []))
    for name in ("hooks", "info"):
        ((root if bare else root / ".git") / name).mkdir()


def plain_git(root, *arguments):
    """With none of the user's settings."""
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", *arguments], cwd=root, env=env, check=True, capture_output=True)


def copy_template(build, destination):
    """Fill `destination` as `build(directory)` would. That is called once in each process."""
    shutil.copytree(_template(build), destination, dirs_exist_ok=True)
    # To git, a copied file looks edited until it has been read again.
    for index in _template(build).rglob(".git/index"):
        root = destination / index.parents[1].relative_to(_template(build))
        plain_git(root, "update-index", "--refresh")


@cache
def _template(build):
    directory = Path(tempfile.mkdtemp(prefix="template"))
    atexit.register(shutil.rmtree, directory)
    build(directory)
    return directory
