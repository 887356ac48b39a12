"""Checks JSON from outside against a type. cattrs is slow to import: keep it off the fast path."""

from typing import TypeVar

import cattrs

T = TypeVar("T")


class Mismatch(Exception):
    pass


def _exactly(value: object, wanted: type) -> object:
    # cattrs would convert, and make "false" true.
    if type(value) is not wanted and (type(value), wanted) != (int, float):
        raise TypeError
    if isinstance(value, int | float) and not abs(value) < 2**63:
        raise ValueError
    return value


def _list(value: object, wanted: type) -> list[object]:
    if not isinstance(value, list):  # cattrs would take a string for a list of its letters.
        raise TypeError
    return [_exactly(item, str if wanted == list[str] else float) for item in value]


def _converter(*, forbid_extra_keys: bool) -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=forbid_extra_keys)
    for primitive in (str, int, float, bool):
        converter.register_structure_hook(primitive, _exactly)
    converter.register_structure_hook_func(lambda t: t in (list[str], list[float]), _list)
    return converter


_CONVERTERS = {strict: _converter(forbid_extra_keys=strict) for strict in (True, False)}


def structure(data: object, wanted: type[T], *, forbid_extra_keys: bool = True) -> T:
    try:
        return _CONVERTERS[forbid_extra_keys].structure(data, wanted)
    except (cattrs.BaseValidationError, TypeError, ValueError) as error:
        told = "; ".join(cattrs.transform_error(error))[:300]  # It quotes unknown keys as they are.
        raise Mismatch("".join(c if c.isprintable() else ascii(c)[1:-1] for c in told)) from error
