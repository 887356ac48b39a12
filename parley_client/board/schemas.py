"""Reads a JSON document against the schema its author was given, naming every problem at once.

Contracts and verdicts go back to a model with their problems, so each must be told in full and in
the document's own terms. Only the few keywords that our schemas use are understood.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from parley_client import handwritten
from parley_client.errors import ParleyError

Schema = dict[str, Any]

# Far above 32 units described at length, and small enough for a prompt.
MAX_BYTES = 1024 * 1024
# More than anyone fixes in one go.
_MAX_SHOWN = 50
_KINDS: dict[str, tuple[Any, str]] = {
    "object": (dict, "an object"),
    "array": (list, "a list"),
    "string": (str, "a string"),
    "integer": (int, "a whole number"),
}

TEXT: Schema = {"type": "string"}


class Invalid(ParleyError):
    """`problems` has one line for each."""

    def __init__(self, what: str, problems: Sequence[str]) -> None:
        self.problems = list(problems[:_MAX_SHOWN])
        if len(problems) > _MAX_SHOWN:
            self.problems.append(f"and {len(problems) - _MAX_SHOWN} more")
        lines = "".join(f"\n- {problem}" for problem in self.problems)
        super().__init__(f"invalid_{what}", f"The {what} is not valid:{lines}")


def record(*, optional: Sequence[str] = (), **fields: Schema) -> Schema:
    return {
        "type": "object",
        "properties": fields,
        "required": [name for name in fields if name not in optional],
        "additionalProperties": False,
    }


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def decode(document: object, what: str) -> Any:
    """Parses bytes or text as editors save them. Anything else is taken as parsed already."""
    if not isinstance(document, bytes | str):
        return document
    if len(document) > MAX_BYTES:
        raise Invalid(what, [f"it is over {MAX_BYTES // 2**20} MiB"])
    try:
        return handwritten.load(document)
    except handwritten.Unreadable as error:
        raise Invalid(what, [str(error)]) from None


def mismatches(value: Any, schema: Schema, where: str = "") -> Iterator[str]:
    kind, called = _KINDS[schema["type"]]
    subject = where or "it"
    if type(value) is not kind:
        yield f"{subject} must be {called}"
    elif "enum" in schema and value not in schema["enum"]:
        yield f"{subject} must be {' or '.join(map(quoted, schema['enum']))}, not {quoted(value)}"
    elif kind is str and any("\ud800" <= letter <= "\udfff" for letter in value):
        yield f"{subject} is not valid Unicode"
    elif kind is list:
        for index, item in enumerate(value):
            yield from mismatches(item, schema["items"], f"{where}[{index}]")
    elif kind is dict:
        fields = schema["properties"]
        for name, item in value.items():
            if name in fields:
                yield from mismatches(item, fields[name], f"{where}.{name}".lstrip("."))
            else:
                hint = (
                    "keys are lower case" if name.lower() in fields else "use " + ", ".join(fields)
                )
                yield f"{subject} has the unknown key {quoted(name)}: {hint}"
        yield from (f'{subject} lacks "{name}"' for name in schema["required"] if name not in value)


def quoted(value: str | int) -> str:
    """Someone's text, short and inert, for a message."""
    if isinstance(value, str) and len(value) > 80:
        value = value[:77] + "..."
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
