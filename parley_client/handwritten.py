"""JSON that a person saved in an editor: how it is read, and how a mistake in it is told."""

import json
from typing import Any


class Unreadable(Exception):
    """Its text is the cause, as a clause about the document."""


class Empty(Unreadable):
    pass


def load(document: bytes | str, *, fold_case: bool = False) -> Any:
    """With `fold_case`, keys come back in lower case."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for written, value in pairs:
            key = written.lower() if fold_case else written
            if key in found:  # A reader would believe the first, and `json` the last.
                raise ValueError(f"the key {json.dumps(written[:80])} appears twice in one object")
            found[key] = value
        return found

    try:
        return json.loads(document, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and not error.doc.strip():
            raise Empty("it is empty, which is not JSON") from None
        raise Unreadable(_explain(error)) from None


def _explain(error: Exception) -> str:
    match error:
        case UnicodeDecodeError():
            line = error.object.count(b"\n", 0, error.start) + 1
            return f"line {line} is not valid {error.encoding.upper()}: save the file as UTF-8"
        case json.JSONDecodeError():
            place = f"line {error.lineno} column {error.colno}"
            return f"it is not JSON: {error.msg}, {place}{_hint(error)}"
        case RecursionError():
            return "it is nested too deeply"
    return str(error)


def _hint(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return " (JSON has no comments)"
    if rest.startswith("```"):
        return " (remove the Markdown fence)"
    if rest.startswith(("'", "“", "”", "„", "‘", "’")):
        return " (use straight double quotes)"
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return " (remove the trailing comma)"
    if rest.lower().startswith(("true", "false", "null")) and error.msg == "Expecting value":
        return " (true, false and null are lower case)"
    if error.msg.startswith("Invalid \\"):
        return " (write a path with /, or double the backslash)"
    if not rest[:1].isprintable():
        return f" (it has the invisible character U+{ord(rest[0]):04X})"
    return ""
