"""Installs what the forges' tests run into the tests' cache: `python -m tests.forge.install`."""

import fcntl
import re
import shutil
import subprocess

from tests.real.install import CACHE

_PROGRAMS = ("gitea=1.25.5", "gh=2.102.0")
_DESCRIPTIONS = ("@octokit/openapi@24.0.0", "@octokit/graphql-schema@16.0.0")

_DIRECTORY = CACHE / re.sub(r"[-=@/]+", "-", "-".join(["forge", *_PROGRAMS, *_DESCRIPTIONS]))
GITEA = _DIRECTORY / "conda/bin/gitea"
GH = _DIRECTORY / "bin/gh"
"""Alone in its directory, for PATH."""
OPENAPI = _DIRECTORY / "node_modules/@octokit/openapi/generated/api.github.com.json"
"""GitHub's own description of its REST API."""
GRAPHQL_SCHEMA = _DIRECTORY / "node_modules/@octokit/graphql-schema/schema.graphql"


def install():
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{_DIRECTORY}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if GH.exists():  # It is linked last, so an interrupted install starts again.
            return
        print(f"Installing {_DIRECTORY}", flush=True)
        shutil.rmtree(_DIRECTORY, ignore_errors=True)
        GH.parent.mkdir(parents=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", _DIRECTORY / "conda"]
        source = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, *source, *_PROGRAMS], check=True)
        options = ["--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
        npm = ["npm", "install", "--prefix", _DIRECTORY, "--prefer-offline", *options]
        subprocess.run([*npm, *_DESCRIPTIONS], check=True)
        GH.symlink_to("../conda/bin/gh")


if __name__ == "__main__":
    install()
