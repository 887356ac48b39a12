"""Word of a newer release, for `join` and the bridges."""

import threading

from parley_client.admin.updates import check
from parley_client.cli.output import Output
from parley_client.errors import ParleyError


def mention_update(output: Output, will_be_seen: bool = True) -> None:
    try:
        if text := check.announcement(will_be_seen=will_be_seen):
            output.note("update_available", text)
    except ParleyError as error:
        output.note(error.code, error.message)


def mention_update_meanwhile(output: Output) -> None:
    """Holds up neither a bridge's handshake nor its exit. Most harnesses hide its stderr."""
    threading.Thread(target=mention_update, args=[output, False], daemon=True).start()
