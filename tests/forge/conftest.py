from contextlib import closing

import pytest

from tests.forge.gitea import Hosted, Server
from tests.forge.proxy import Proxy
from tests.lane.conftest import repo, world  # noqa: F401


@pytest.fixture(scope="session")
def gitea():
    with closing(Server()) as server:
        server.start()
        yield server


@pytest.fixture
def proxy(gitea):
    logged = len(gitea.log.read_text())
    with closing(Proxy(gitea.port)) as proxy:
        yield proxy
    print("Gitea's log:", gitea.log.read_text()[logged:])  # Shown if the test failed.


@pytest.fixture
def host(gitea, proxy, repo):  # noqa: F811
    """Puts `repo` on Gitea. Its keywords change the policy first, as main then takes no push."""
    return lambda **policy: Hosted(gitea, proxy, repo, **policy)


@pytest.fixture
def hosted(host):
    return host()
