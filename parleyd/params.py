"""Checks a request's parameters against the signature of the function that it names."""

import inspect
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

from parley_client.structuring import Mismatch, structure
from parley_client.transport.link import UNKNOWN_PARAMETER


def checker(function: Callable[..., object], **optional: Any) -> Callable[[Any], dict[str, Any]]:
    """A function that returns valid keyword arguments for `function` or raises Mismatch."""
    fields = {name: NotRequired[kind] for name, kind in optional.items()}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            required = parameter.default is parameter.empty
            fields[name] = parameter.annotation if required else NotRequired[parameter.annotation]
    shape = TypedDict("shape", fields)  # type: ignore[misc]

    def check(params: Any) -> dict[str, Any]:
        if not isinstance(params, dict):
            raise Mismatch("give the parameters by name, as an object")
        if unknown := sorted(params.keys() - fields.keys()):
            raise Mismatch(f"{UNKNOWN_PARAMETER} {', '.join(map(ascii, unknown)):.300}")
        return dict(structure(params, shape))

    return check
