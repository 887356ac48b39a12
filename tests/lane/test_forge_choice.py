import os
import shutil

import pytest

from parley_client.errors import ParleyError
from parley_client.lane.forges.choice import forge_of, locate
from parley_client.lane.forges.gitea import Gitea
from parley_client.lane.forges.github import GitHub
from parley_client.lane.policy import Policy

GITHUB = ("github", "https://github.com", "team/app")
ALIASES = """\
Host work github.com-work
  HostName ssh.github.com
Host gitea.example.com
  HostName 10.0.0.5
"""


@pytest.fixture
def located(repo):
    config = repo.root / ".git/config"

    def located(url, more="", **policy):
        config.write_text(f'[remote "origin"]\nurl = "{url}"\n{more}')
        return locate(repo.root, Policy(**policy))

    return located


def test_each_form_of_url(located, repo):
    for url in [
        "https://me:secret@WWW.GitHub.com:443/team/app/",
        "git@github.com:team/app.git",
        "github.com:/team/app",
        "git+ssh://git@ssh.github.com:443/team/app.git",
        "git://github.com/team/app.git/",
    ]:
        assert located(url) == GITHUB, url
    assert isinstance(forge_of(repo.root, Policy()), GitHub)
    assert isinstance(forge_of(repo.root, Policy(forge="forgejo")), Gitea)
    assert located("gh:team/app", '[url "https://github.com/"]\ninsteadOf = gh:') == GITHUB
    mirror = '[url "https://mirror.example.com/"]\ninsteadOf = https://github.com/'
    assert located("https://github.com/team/app", mirror) == GITHUB

    assert located("https://a.ghe.com/team/app")[:2] == ("github", "https://a.ghe.com")
    assert located("ssh://git@codeberg.org:22/a/b.js") == (
        "forgejo",
        "https://codeberg.org",
        "a/b.js",
    )
    found = located("http://[::1]:3000/git/team/.app.git", forge="gitea")
    assert found == ("gitea", "http://[::1]:3000/git", "team/.app")
    found = located("git@[::1]:/srv/team/app.git", forge_url="https://gitea.example.com/git/")
    assert found == ("gitea", "https://gitea.example.com/git", "team/app")


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_an_alias_of_ssh(located, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(ALIASES)
    ssh = tmp_path / "ssh"  # It does not look in HOME.
    ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F "{tmp_path}/config" "$@"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert located("work:team/app") == located("git@github.com-work:team/app") == GITHUB
    assert located("git@gitea.example.com:team/app").site == "https://gitea.example.com"


def test_a_refusal_gives_the_fix_and_no_password(located):
    for url, policy, words in [
        ("https://me:secret@git.example.com/team/app", {}, 'set "forge"'),
        ("https://github.com@example.com/team/app", {}, "example.com does not tell"),
        ("https://me:secret@github.com/app", {}, "an owner and a repository"),
        ("https://github.com/team/%2e%2e", {}, "an owner and a repository"),
        ("https://me:secret/@github.com/team/app", {}, "git remote set-url origin"),
        ("ssh://-oProxyCommand=x/team/app", {}, "not a forge's address"),
        ("/srv/team/app.git", {"forge": "gitea"}, "not a forge's address"),
        ("https://github.com/team/app", {"forge_url": "https://a:99999"}, "a port"),
        ("file:///srv/team/app.git", {}, "not a forge's address"),
        ("git@github.com:team/app", {"remote": "upstream"}, "git remote add upstream"),
    ]:
        with pytest.raises(ParleyError, match=words) as caught:
            located(url, **policy)
        assert (caught.value.code, "secret" in caught.value.message) == ("forge_failed", False)
