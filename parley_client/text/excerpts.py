"""The start of a body, on one line."""

_LENGTH = 200  # Characters.
# Bodies can be megabytes long, and this is enough unless most of it is white space.
_LOOKED_AT = 4 * _LENGTH


def excerpt(body: str) -> str:
    """It is still data: whoever shows it must escape it."""
    body = body.strip()
    line = " ".join(body[:_LOOKED_AT].split())
    return line[: _LENGTH - 1] + "…" if len(line) > _LENGTH or len(body) > _LOOKED_AT else line
