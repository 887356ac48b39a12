"""Keeps other people's text from acting on a terminal or passing for Parley's own lines."""

import re

# Controls but tab and line ends, line separators, and the marks that reorder text.
_ACTIVE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]|\r(?!\n)"

_LOOKALIKE = (
    r"(?i).*(?:·\s?#\d|\d:\d\d:\d\d\W{1,5}#\d)"  # a header
    r"|\W*(?:checkpoint\s?:\s?\d|no new messages\.|truncated — "  # a footer
    r"|to listen, in the foreground:|await the next notice\.|#\d+ is \[closed\]"
    r"|act on these messages before|to reply: parley|you have not been shown [#\d]"
    r"|this output is long enough to be cut"
    r"|(?:you hold|nobody holds|to read|do not start|leave) tasks? #\d|if the claim is refused"
    r"|parley #\d|parley · |this session no longer holds)"  # a notice
)
# Every lookalike holds one of these.
_HINTS = (
    *("#", "checkpoint", "no new messages", "truncated", "foreground:", "next notice"),
    *("act on these", "to reply:", "been shown", "to be cut"),
    *("claim is refused", "parley ·", "no longer holds"),
)


def visible(text: str) -> str:
    # Compiling a pattern is a measurable part of a call, and most text needs none.
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(_ACTIVE, lambda match: ascii(match[0])[1:-1], text)


def field(text: str) -> str:
    """`text` on one line."""
    return visible(text.replace("\n", "\\n").replace("\t", "\\t"))


def body(text: str) -> str:
    lines = visible(text).split("\n")
    return "\n".join(f"> {line}" if _looks_like_ours(line) else line for line in lines)


def _looks_like_ours(line: str) -> bool:
    if not line.isprintable():  # Judge it as it looks: any space is a space, zero width is nothing.
        line = "".join(filter(str.isprintable, " ".join(line.split())))
    folded = line.casefold()
    return any(hint in folded for hint in _HINTS) and re.match(_LOOKALIKE, line) is not None
