"""A team with a lane, whose members call the MCP tools. Nothing is started but their servers."""

import os
from unittest.mock import patch

from parley_client.lane.records import Records
from parley_client.store.home import Store
from parley_client.team import record
from parley_client.team.record import Member, Team
from tests.bridges.test_mcp_tools import THREADS, Client

SIDS = {"api": THREADS[0], "lead": THREADS[1]}


def save_team(world, root, members, *, lane=True):
    with patch.dict(os.environ, {k: str(v) for k, v in world.env.items()}, clear=True):
        team = Team("shop", str(root), members, lane_channel=Records(root).channel if lane else "")
        record.save(Store(str(world.store)), team)


class Crew:
    """`api` has a worktree, and `lead` works in the checkout. One server serves both threads."""

    def __init__(self, repo, *, lane=True, env=None):
        self.repo, self.place = repo, repo.world.home / "api"
        repo.git("worktree", "add", "-q", "-b", "api", self.place)
        members = [
            Member("lead", "codex", directory=str(repo.root), sid=SIDS["lead"]),
            Member("api", "codex", "", "", [], True, str(self.place), "api", SIDS["api"]),
        ]
        save_team(repo.world, repo.root, members, lane=lane)
        self.client = Client(repo.world, "codex-mcp-client", env)

    def use(self, tool, role="api", **arguments):
        meta = {"threadId": SIDS.get(role, role)}
        return self.client.use(f"lane_{tool}", meta=meta, **arguments)

    def refusal(self, tool, role="api", **arguments):
        return self.use(tool, role, failed=True, **arguments)

    def write(self, files):
        for name, text in files.items():
            (self.place / name).parent.mkdir(parents=True, exist_ok=True)
            (self.place / name).write_text(text)
            if text.startswith("#!"):
                (self.place / name).chmod(0o755)

    def commit(self, files, message="Work"):
        self.write(files)
        return self.use("commit", message=message)

    def status(self):
        return self.repo.git("status", "--porcelain", cwd=self.place)
