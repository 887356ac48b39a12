"""Reads a tool's arguments as a model means them. This is the only place that is lenient.

Models fill in arguments that they do not need, quote numbers, and copy the spelling of results.
Where that leaves one meaning, it is taken. Anything else is refused before the tool runs.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import attrs

from parley_client.errors import ParleyError
from parley_client.operations.history import messages_show
from parley_client.structuring import Mismatch, structure
from parley_client.transport.router import AnyRouter

# No message has seq 0, so in these it stands for none. In `last_seen` and `after` it is the start.
_NAME_A_MESSAGE = ("ack", "done", "reply_to", "before", "seq")
# Each of these answers the message that it names, and goes to that message's sender.
_ANSWERS = ("ack", "done")
# Most tools take these, so models give them to the others too.
_HABITUAL = ("channel", "role")
_NAMES = ("channel", "role", "sender", "to")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NOTHING = ("null", "none", "undefined", "false")
_EVERYONE = ("all", "everyone", "broadcast")
# Longer numbers than these are out of range in any case.
_WHOLE = re.compile(r"#?(-?[0-9]{1,20})(\.0*)?")
_SECONDS = re.compile(r"(-?[0-9]{1,20}(\.[0-9]+)?) ?(s|secs?|seconds?)?")


def read(tool: Any, given: object, router: AnyRouter) -> Any:
    """An instance of the tool's class."""
    fields = attrs.fields_dict(tool)
    values = _by_field(tool, given)
    for answer in _ANSWERS:  # The form in which `recv` shows an acknowledgement.
        if "reply_to" in values and _word(values.get(answer)) == "true":
            values[answer] = _value(fields["reply_to"], values["reply_to"])
    values = {name: _value(fields[name], value) for name, value in values.items()}
    if missing := [name for name in fields if _is_required(fields[name]) and name not in values]:
        raise ParleyError("usage", f"Give {_listed(missing)} too.")
    for answer in values.keys() & _ANSWERS:
        _drop_what_is_implied(values, values[answer], router)
    try:
        return structure(values, tool)
    except Mismatch as error:
        raise ParleyError("usage", f"Wrong arguments: {error}.") from error


def _by_field(tool: Any, given: object) -> dict[str, Any]:
    """The arguments that say something, under the names of the tool's fields."""
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if not isinstance(given, dict):
        raise ParleyError("usage", "The arguments must be an object.")
    fields = {_letters(each.name): each for each in attrs.fields(tool)}
    values: dict[str, Any] = {}
    for key, value in given.items():
        field = fields.get(_letters(key))
        if field is None and value is not None and key not in _HABITUAL:
            known = _listed(list(attrs.fields_dict(tool))) or "none"
            raise ParleyError("usage", f"{key!r:.40} is not an argument. This tool takes {known}.")
        if field is None or _is_left_out(field, value):
            continue
        if values.setdefault(field.name, value) != value:
            raise ParleyError("usage", f"`{field.name}` is given twice, with different values.")
    return values


def _letters(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def _is_required(field: "attrs.Attribute[Any]") -> bool:
    return field.default is attrs.NOTHING


def _is_left_out(field: "attrs.Attribute[Any]", value: object) -> bool:
    if value is None or _is_required(field):
        return value is None
    if value is False or value in ([], {}, [""], [None]) or _word(value) in ("", "[]"):
        return True
    if field.type in (str | None, list[str]):
        return value == 0  # Not "0" or "none": a role or an id may be called that.
    return _word(value) in _NOTHING or (field.name in _NAME_A_MESSAGE and _whole(value) == 0)


def _value(field: "attrs.Attribute[Any]", value: object) -> object:
    reader, wanted = _READERS[field.type]
    if field.type == list[str] and field.name not in _NAMES:
        reader, wanted = _strings, "a list of strings"
    if reader is _names and _word(value) in (*_NOTHING, *_EVERYONE):
        role = json.dumps([value])
        text = f"For a role of that name, give {role}. For all roles, use `broadcast` instead."
        raise ParleyError("usage", f"`{field.name}` has two meanings. {text}")
    if field.name in _NAMES and reader is _string:
        reader, wanted = _name, "one name"
    if (meant := reader(value)) is None:
        raise ParleyError("usage", f"`{field.name}` must be {wanted}, not {json.dumps(value):.40}.")
    return meant


def _drop_what_is_implied(values: dict[str, Any], answered: int, router: AnyRouter) -> None:
    if values.get("reply_to") == answered:
        del values["reply_to"]
    if values.get("to") and 0 < answered < 2**63:
        message = router.call(messages_show, channel=values["channel"], seq=answered)
        if set(values["to"]) == {message["from"]}:
            del values["to"]


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _word(value: object) -> str | None:
    """A single value as text, so that it reads the same in quotes and without."""
    return str(value).strip().lower() if isinstance(value, str | int | float) else None


# Each of these returns None if the value has no clear meaning.


def _string(value: object) -> str | None:
    """Never altered, since it may be a body. So not a fraction either: 1.10 would become 1.1."""
    return str(value) if type(value) in (str, int) else None


def _strings(value: object) -> list[str] | None:
    found = list(map(_string, value if isinstance(value, list) else [value]))
    return None if None in found else [each for each in found if each]


def _name(value: object) -> str | None:
    names = _names(value)
    return names[0] if names and len(names) == 1 else None


def _names(value: object) -> list[str] | None:
    """No name holds a comma, a bracket, a quote, a space, @ or #."""
    names = []
    for item in value if isinstance(value, list) else [value]:
        if (text := _string(item)) is None:
            return None
        parts = text.strip().removeprefix("[").removesuffix("]").split(",")
        names += [part.strip().strip("'\"").lstrip("@#") for part in parts]
    return [name for name in names if name]


def _whole(value: object) -> int | None:
    found = _WHOLE.fullmatch(_word(value) or "")
    return int(found[1]) if found else None


def _seqs(value: object) -> list[int] | None:
    listed = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    wholes = [_whole(part) for part in listed.strip(" []").split(",")]
    return None if None in wholes else [seq for seq in wholes if seq]


def _seconds(value: object) -> float | None:
    if isinstance(value, float):
        return value
    found = _SECONDS.fullmatch(_word(value) or "")
    return float(found[1]) if found else None


def _truth(value: object) -> bool | None:
    return _TRUTHS.get(_word(value) or "")


_READERS: dict[object, tuple[Callable[[object], object], str]] = {
    str: (_string, "a string"),
    str | None: (_string, "a string"),
    int: (_whole, "a whole number"),
    int | None: (_whole, "a message's seq"),
    float: (_seconds, "a number of seconds"),
    bool: (_truth, "true or false"),
    list[str]: (_names, "a list of roles"),
    list[int]: (_seqs, "a list of seqs"),
}
