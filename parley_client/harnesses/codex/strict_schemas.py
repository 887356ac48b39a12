"""OpenAI takes only a schema that requires every property. Null stands for one that is left out."""

import json
from collections.abc import Mapping
from typing import Any


def strict(schema: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(schema)
    if "items" in schema:
        result["items"] = strict(schema["items"])
    if "properties" in schema:
        required = schema.get("required", ())
        properties = {
            name: strict(each) if name in required else {"anyOf": [strict(each), {"type": "null"}]}
            for name, each in schema["properties"].items()
        }
        result.update(properties=properties, required=[*properties], additionalProperties=False)
    return result


def answer(text: str) -> dict[str, Any] | str:
    """The JSON object that `text` is, without its nulls, or else the text."""
    try:
        value = json.loads(text, object_hook=_without_nulls)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict) else text


def _without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}
