"""`parley connect`."""

import shlex
import threading

from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser


def declare_connect(parser: Parser) -> None:
    parser.add("host", help="the daemon's machine, as ssh knows it")
    parser.add("-F", "--ssh-config", metavar="FILE", help="use this file in place of ssh's own")
    parser.add(
        "--parley", dest="program", default="parley", metavar="PATH", help="the command on HOST"
    )
    parser.add("--home", default="", metavar="DIR", help="the store on HOST, if not its usual one")


def connect(run: Invocation) -> None:
    from parley_client.admin.connecting import Connection, Request  # Late: help needs none.

    args, output = run.args, run.output
    run.expect_to_wait()
    request = Request(args.host, args.ssh_config, args.program, args.home)
    connection = Connection(request, output.note)
    address = connection.address

    def say_what_to_export() -> None:
        data = {"host": args.host, "socket": address}
        output.result(data, f"export PARLEY_SOCKET={shlex.quote(address)}")

    def on_first_link() -> None:
        say_what_to_export()
        output.note("next", "Run that in each shell that starts an agent, and leave this running.")
        threading.Thread(target=_be_the_hub, args=[address], daemon=True).start()

    if connection.claim():
        connection.keep(on_first_link)
    say_what_to_export()
    output.note("unchanged", f"Another `parley connect` already keeps the link to {args.host}.")


def _be_the_hub(address: str) -> None:
    import trio

    from parley_client.transport.remote import RemoteRouter
    from parley_client.wake.far.hub import serve_all

    trio.run(serve_all, RemoteRouter(address).ask_daemon)
