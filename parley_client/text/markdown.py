"""A transcript as Markdown in which no stored text is markup."""

import re

from parley_client.store.records import Message
from parley_client.text import escaping
from parley_client.text.headers import header

_DATED = "%Y-%m-%d %H:%M:%S %z"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~$|]", r"\\\g<0>", text)


def title(channel: str) -> str:
    return f"# {_literal(channel)}"


def section(message: Message) -> str:
    body = escaping.visible(message["text"])
    # Longer than any run in the body, so that nothing there can close it.
    fence = "`" * (1 + max((len(run[0]) for run in re.finditer("``+", body)), default=2))
    return f"## {_literal(header(message, _DATED))}\n\n{fence}text\n{body}\n{fence}"
