"""The session that OpenCode's plugin names in a tool call."""

import json
import subprocess

import pytest


@pytest.mark.parametrize(("client", "sid"), [("opencode", "ses_1"), ("another", "a")])
def test_only_opencode_may_name_a_session_in_the_arguments(world, client, sid):
    server = world.start("integrations", "mcp", stdin=subprocess.PIPE).process

    def ask(method, **params):
        server.stdin.write(json.dumps({"id": 1, "method": method, "params": params}).encode())
        server.stdin.write(b"\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    ask("initialize", clientInfo={"name": client})
    arguments = {"channel": "c", "role": "a", "_session": "ses_1"}
    result = ask("tools/call", name="join", arguments=arguments)
    assert not result["isError"], result
    assert json.loads(result["content"][0]["text"])["sid"] == sid
