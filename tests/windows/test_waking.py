"""The wake routes that Windows lacks say so, and cost no message."""

import pytest


@pytest.mark.parametrize("wake", ["claude", "codex"])
def test_a_route_that_needs_a_unix_socket_is_unreachable(routed, c, wake):
    sid = "01234567-0123-0123-0123-0123456789ab"
    routed.run("join", "c", "--as", "x", "--sid", sid, "--wake", wake)
    sent = routed.run("send", "c", "--as", "a", "--to", "x", "-m", "one", "--json")
    told = sent.notes["wake"]
    assert (told["role"], told["status"]) == ("x", "unreachable")
    assert "Windows" in told["reason"] and "wait" in told["reason"]
    assert c.log() == [(1, "one")]
