"""A tiny repository with a lane, and the moves that its users make."""

import json
import subprocess

from tests.repo.shortcuts import commit_files, copy_template, init, plain_git

TRAILER = "Provenance: test"
# Logs each tree that it judges. Red on a file named `bad`, or on `left` together with `right`.
GATE = """\
git rev-parse 'HEAD^{tree}' >> "$HOME/gate-runs"
if [ -e "$HOME/during-gate" ]; then . "$HOME/during-gate"; fi
if [ -e bad ]; then echo 'bad is here'; exit 1; fi
if [ -e left ] && [ -e right ]; then echo 'left meets right'; exit 1; fi
"""
POLICY = {"remote": "origin", "gate": ["sh gate.sh"], "trailer": "Provenance"}


def _build(home):
    files = {"gate.sh": GATE, "shared.txt": "one\ntwo\n", "lane-policy.json": json.dumps(POLICY)}
    commit_files(home / "project", files, f"Change\n\n{TRAILER}")
    init(home / "remote.git", bare=True)
    plain_git(home / "project", "remote", "add", "origin", "../remote.git")
    plain_git(home / "project", "push", "origin", "main")


class Repository:
    def __init__(self, world):
        self.world = world
        self.root = world.home / "project"
        self.remote = world.home / "remote.git"
        self.policy = dict(POLICY)
        copy_template(_build, world.home)
        config = self.root / ".git/config"
        config.write_text(config.read_text().replace("../remote.git", str(self.remote)))

    def git(self, *arguments, cwd=None, stdin=None, check=True):
        command = ["git", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd or self.root, env=self.world.env, input=stdin, capture_output=True
        )
        assert not (check and done.returncode), done.stderr.decode()
        return done.stdout.decode().strip()

    def tip(self, branch="main"):
        return self.git("rev-parse", f"refs/heads/{branch}")

    def remote_tip(self):
        return self.git("rev-parse", "refs/heads/main", cwd=self.remote)

    def files(self, commit="main"):
        return set(self.git("ls-tree", "-r", "--name-only", commit).split("\n"))

    def commit(self, files, message=f"Change\n\n{TRAILER}", cwd=None):
        """A commit in a checkout, by default the canonical one."""
        for name, text in files.items():
            path = (cwd or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        self.git("add", "--force", "--", *files, cwd=cwd)
        self.git("commit", "-q", "-m", message, cwd=cwd)

    def set_policy(self, **changes):
        self.policy |= changes
        self.commit({"lane-policy.json": json.dumps(self.policy)})

    def branch(self, name, files=None, message=f"Change\n\n{TRAILER}", base="main"):
        """Point a branch at one new commit on `base`, with no checkout. Returns the commit."""
        script = f"commit refs/heads/{name}\ncommitter Test <test@example.com> now\n"
        script += f"data {len(message.encode())}\n{message}\nfrom {self.tip(base)}\n"
        for path, text in (files or {name: name}).items():
            script += f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n"
        self.git("fast-import", "--quiet", "--force", "--date-format=now", stdin=script.encode())
        return self.tip(name)

    def lane(self, *arguments, **options):
        return self.world.run("lane", *arguments, **({"cwd": self.root} | options))

    def refusal(self, *arguments, **options):
        return self.world.refusal("lane", *arguments, **({"cwd": self.root} | options))

    def deliver(self, name, files=None, *, role="worker", approve=True, **options):
        """Make a branch, submit it and have it approved."""
        tip = self.branch(name, files, **options)
        self.lane("submit", name, "--as", role)
        if approve:
            self.lane("review", name, "--as", "reviewer", "--approve")
        return tip

    def during_gate(self, script):
        """Shell text that each run of the gate runs first."""
        (self.world.home / "during-gate").write_text(script)

    def gate_runs(self):
        """The tree of each run so far."""
        log = self.world.home / "gate-runs"
        return log.read_text().split() if log.exists() else []
