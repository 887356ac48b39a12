"""How the bridges read lines."""

import subprocess


def test_a_line_is_utf8_json_and_the_last_needs_no_newline(world):
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":0}}'
    lines = [ping.replace(":0", ":NaN").encode(), ping.encode("utf-16"), ping.encode("utf-8-sig")]
    server = world.start("integrations", "mcp", stdin=subprocess.PIPE)
    *refused, answered = server.finish(stdin=b"\r\n".join(lines)).json
    assert [each["error"]["code"] for each in refused] == [-32700, -32700]
    assert answered == {"jsonrpc": "2.0", "id": 1, "result": {}}
