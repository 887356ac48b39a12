"""Waking a *far* session: one that reaches the daemon through PARLEY_SOCKET.

Nothing here can reach such a session or see its process, so a bridge on its own machine does both.
That bridge reports the session's state to the daemon, and polls it for notices. While it is
attached, the daemon holds its lock for it, so couriers treat it like any other bridge. While it is
not, the state is unknown, unless its last report was that the session had ended.

A harness that starts no bridge gets a *hub*: one process that runs a bridge for each of its
sessions on that machine. The hub is attached as a bridge too, and its "notices" are the ids of
the sessions that join.

    names       what the daemon knows a far bridge by; no pid or address crosses the link
    records     the daemon's side in the store: endpoints and states
    bridge      the far side, for one session
    hub         the far side, for a harness with no bridge

`wake/daemon.py` keeps the attachments.
"""
