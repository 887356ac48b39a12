"""All of waking: from "a role has unread mail" to a notice in its agent's session.

A *notice* is one line that tells an agent to run `recv`. A *courier* is the process that delivers
it: the sender, the daemon, or the session's bridge. What is owed follows from the store's files
alone, so couriers may come and go at any moment.

    policy      when a notice is due (no I/O), with the numbers in `settings`
    couriers    the table of who delivers
    mail        what a role has not read, and the notice's text
    notices     taking a due notice, and recording how its delivery went
    endpoints   where a session can be woken, and waking it there
    holders     telling a task's sender that its holder is gone, or has left the task
    farewells   telling a session that it has lost its role
    states      what a role's session is doing, and (`branches`) on which git branch
    following   the daemon keeps those states current, and announces their changes; `followed`
                says for which sessions, and `saving` stores them
    scheduler   keeps time for the two couriers that live long, and does their work in `threads`
    sender, daemon, bridge      the three couriers
    far         sessions behind PARLEY_SOCKET, which only a bridge on their side can reach

How one harness takes a line of text is in that harness's package.
"""
