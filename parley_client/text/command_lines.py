"""The `parley` commands that we advise. Each must run as printed, whatever the names in it."""

from parley_client.store.names import is_name

# Bytes of output that every harness passes on whole. The strictest silently cuts the middle out
# of more than 10,000, and our notes need room too.
SHOWN_WHOLE = 8000

# The arguments whose flag is not their own name.
_FLAGS = {"role": "--as", "sender": "--from", "text": "-m", "note": "-m"}


class Blank(str):
    """A place in a command that its reader must fill in. It is never quoted."""


def command(words: str, *positionals: object, **arguments: object) -> str:
    """`arguments` are named as in Python. True is a bare flag; None and False are left out."""
    before, after = [_word(each) for each in positionals], []
    if any(str(each).startswith("-") for each in positionals):  # It would pass for a flag.
        before, after = [], ["--", *before]
    return " ".join(filter(None, ["parley", words, *before, flags(**arguments), *after]))


def recv(channel: str, role: str, sid: str | None, last_seen: int | Blank, **more: object) -> str:
    """`sid` is given only if the reader's shell would not find it by itself."""
    arguments = {"max_bytes": SHOWN_WHOLE} | more
    return command("recv", channel, role=role, sid=sid, last_seen=last_seen, **arguments)


def next_part(channel: str, seq: int, offset: int) -> str:
    return command("messages show", channel, seq, offset=offset, max_bytes=SHOWN_WHOLE)


def flags(**arguments: object) -> str:
    words = []
    for name, value in arguments.items():
        if value is True:
            words.append(flag(name))
        elif value is not None and value is not False:
            separator = "=" if str(value).startswith("-") else " "
            words.append(flag(name) + separator + _word(value))
    return " ".join(words)


def flag(name: str) -> str:
    return _FLAGS.get(name) or "--" + name.replace("_", "-")


def _word(value: object) -> str:
    if isinstance(value, Blank) or is_name(str(value)):
        return str(value)
    import shlex  # Late: names need no quoting, and `recv` prints nothing else.

    return shlex.quote(str(value))
