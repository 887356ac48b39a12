"""A real Gitea on loopback, and what a team does on it by hand."""

import itertools
import json
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.forge.install import GITEA
from tests.support import TIMEOUT, until

# `admin` runs the site and owns the organisation `team`. `lander` and `teammate` may write to each
# repository, and `stranger` may only read it.
USERS = ("admin", "lander", "teammate", "stranger")
CHECK = "ci/test"
# Tiny, so that every list of more than a few has pages.
PAGE = 3
# Between tries, since asking more often takes the processor from the work that we wait for.
PAUSE = 0.2

_SETTINGS = """\
RUN_MODE = prod
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2
[api]
MAX_RESPONSE_ITEMS = {page}
DEFAULT_PAGING_NUM = {page}
[queue]
TYPE = channel
; That kind is quicker, but under load it can take an item for queued ever after. A pull request
; would then never be looked at again.
[queue.pr_patch_checker]
TYPE = level
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


class Refused(Exception):
    def __init__(self, status, text):
        super().__init__(status, text)
        self.status = status


class Server:
    def __init__(self):
        # Gitea refuses to be root, and another user can reach neither the cache nor `tmp_path`.
        self.home = Path(tempfile.mkdtemp(prefix="gitea", dir="/tmp"))
        self._program = shutil.copy(GITEA, self.home)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        settings = self.home / "app.ini"
        settings.write_text(_SETTINGS.format(home=self.home, port=self.port, page=PAGE))
        user = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
        env = {"HOME": str(self.home), "USER": user.pw_name, "PATH": os.defpath}
        self._options = {"cwd": self.home, "env": env, "stdin": subprocess.DEVNULL}
        if not os.getuid():
            self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self.home, settings):
                os.chown(path, user.pw_uid, user.pw_gid)
        self._command = [self._program, "--config", settings, "--work-path", self.home]
        self.log = self.home / "log.txt"
        self._process = None
        self._numbers = itertools.count(1)
        self.tokens = {}

    def start(self):
        self._run("migrate")
        for user in USERS:
            who = ["--username", user, "--email", f"{user}@example.com", "--random-password"]
            token = ["--access-token", "--access-token-scopes", "all"]
            options = ["--must-change-password=false", *(["--admin"] if user == "admin" else [])]
            said = self._run("admin", "user", "create", *who, *token, *options)
            self.tokens[user] = said.split("successfully created... ")[1].split()[0]
        with self.log.open("wb") as file:
            streams = {"stdout": file, "stderr": file}
            self._process = subprocess.Popen([*self._command, "web"], **streams, **self._options)

        def answers():
            assert self._process.poll() is None, self.log.read_text()
            try:
                return self.api("GET", "/version")
            except OSError:
                return None

        until(answers, "Gitea")
        self.api("POST", "/orgs", {"username": "team"})

    def _run(self, *arguments):
        command = [*self._command, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def api(self, method, path, body=None, *, by="admin"):
        headers = {"Authorization": f"token {self.tokens[by]}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=TIMEOUT) as answer:
                return json.loads(answer.read() or "null")
        except urllib.error.HTTPError as error:
            with error:
                raise Refused(error.code, error.read().decode()) from None

    def token(self, user, scopes):
        """One that may do less than those in `tokens`."""
        which = ["--username", user, "--token-name", self.new_name(), "--scopes", scopes]
        return self._run("admin", "user", "generate-access-token", "--raw", *which).split()[-1]

    def new_name(self):
        return f"project{next(self._numbers)}"

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.home, ignore_errors=True)


class Hosted:
    """`repo`, with its origin on Gitea behind `proxy`. `lander` is the user at the keyboard.

    Main takes no push, and needs the check CHECK. The helpers go past the proxy.
    """

    def __init__(self, server, proxy, repo, **policy):
        self.server, self.proxy, self.repo = server, proxy, repo
        name = server.new_name()
        self.name = f"team/{name}"
        server.api("POST", "/orgs/team/repos", {"name": name, "default_branch": "main"})
        for user in ("lander", "teammate"):
            self.api("PUT", f"/collaborators/{user}", {"permission": "write"})
        repo.git("remote", "set-url", "origin", f"{proxy.url}/{self.name}.git")
        header = f"Authorization: token {server.tokens['lander']}"
        repo.git("config", f"http.{proxy.url}.extraHeader", header)
        repo.world.env["GITEA_TOKEN"] = server.tokens["lander"]
        repo.set_policy(**({"publish": "pull-request", "forge": "gitea"} | policy))
        repo.git("push", "-q", "origin", "main")
        until(lambda: not self.api("GET", "")["empty"], "Gitea to see main")
        rule = {"rule_name": "main", "enable_push": False}
        checks = {"enable_status_check": True, "status_check_contexts": [CHECK]}
        self.api("POST", "/branch_protections", rule | checks)
        proxy.requests.clear()

    def api(self, method, path, body=None, *, by="admin"):
        """`path` is under this repository."""
        return self.server.api(method, f"/repos/{self.name}{path}", body, by=by)

    def protect(self, **rules):
        """Changes main's rule, such as `required_approvals=1`."""
        self.api("PATCH", "/branch_protections/main", rules)

    def url(self, by="teammate", name=None):
        address = self.server.url.replace("//", f"//{by}:{self.server.tokens[by]}@")
        return f"{address}/{name or self.name}.git"

    def fork(self, by):
        """Returns the fork's name."""
        return self.api("POST", "/forks", {}, by=by)["full_name"]

    def tip(self, branch="main"):
        """Empty if there is no such branch."""
        return self.repo.git("ls-remote", self.url(), f"refs/heads/{branch}").split("\t")[0]

    def fetch(self, branch="main"):
        """Like `tip`, and the commit is then in `repo`. No ref moves."""
        self.repo.git("fetch", "-q", "--no-write-fetch-head", self.url(), f"refs/heads/{branch}")
        return self.tip(branch)

    def pulls(self, state="all"):
        """As Gitea describes them, oldest first."""
        found = []
        for page in itertools.count(1):
            found += (more := self.api("GET", f"/pulls?state={state}&page={page}"))
            if len(more) < PAGE:
                break
        return sorted(found, key=lambda pull: pull["number"])

    def pull(self, number):
        return self.api("GET", f"/pulls/{number}")

    def status(self, commit, state="success", context=CHECK, description="", url=""):
        """`commit` may be a pull request's number. `state` may also be pending or failure."""
        if isinstance(commit, int):
            commit = self.pull(commit)["head"]["sha"]
        said = {"state": state, "context": context, "description": description, "target_url": url}
        self.api("POST", f"/statuses/{commit}", said)

    def review(self, number, event="APPROVED", body="", lines=(), *, by="teammate"):
        """`event` may also be REQUEST_CHANGES or COMMENT. `lines` holds (path, line, text)."""
        comments = [{"path": path, "new_position": at, "body": text} for path, at, text in lines]
        review = {"event": event, "body": body, "comments": comments}
        return self.api("POST", f"/pulls/{number}/reviews", review, by=by)

    def push(self, branch, files, message="Change by hand", *, base=None, by="teammate", to=None):
        """One more commit on the forge's `branch`, or with `base`, a new branch. Returns it."""
        script = f"commit refs/by-hand\ncommitter {by} <{by}@example.com> now\n"
        script += f"data {len(message.encode())}\n{message}\nfrom {self.fetch(base or branch)}\n"
        for path, text in files.items():
            if text is None:
                script += f"D {path}\n"
            else:
                script += f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n"
        # Made elsewhere, since the lane must fetch a teammate's commit to have it.
        with tempfile.TemporaryDirectory() as clone:
            self.repo.git("clone", "-q", "--bare", "--shared", ".", clone)
            self.repo.git("fast-import", "--date-format=now", stdin=script.encode(), cwd=clone)
            target = f"refs/by-hand:refs/heads/{branch}"
            self.repo.git("push", "-q", self.url(by, to), target, cwd=clone)
            return self.repo.git("rev-parse", "refs/by-hand", cwd=clone)

    def open(self, branch, title="By hand", *, by="teammate"):
        pull = {"head": branch, "base": "main", "title": title}
        return self.api("POST", "/pulls", pull, by=by)["number"]

    def merge(self, number, how="squash", *, by="teammate", **options):
        """Passes CHECK and presses the button. Returns main's new tip."""
        self.status(number)
        self.press(number, how, by=by, **options)
        return self.pull(number)["merge_commit_sha"]

    def press(self, number, how="squash", *, by="teammate", **options):
        """With `merge_when_checks_succeed=True`, this only turns on the automatic merge."""

        def merged():
            try:
                self.api("POST", f"/pulls/{number}/merge", {"Do": how, **options}, by=by)
            except Refused as refusal:
                if "try again later" not in str(refusal):
                    raise
                time.sleep(PAUSE)
                return False
            return True

        until(merged, "Gitea to look for conflicts")

    def land(self, branch, files, how="squash"):
        """A teammate's own pull request, from start to merge. Returns main's new tip."""
        self.push(branch, files, base="main")
        return self.merge(self.open(branch), how)

    def close(self, number, *, by="teammate"):
        self.api("PATCH", f"/pulls/{number}", {"state": "closed"}, by=by)
