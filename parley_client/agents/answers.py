"""A JSON answer from an agent that can only be asked for one in words."""

import json
import re
from collections.abc import Mapping
from typing import Any

# Only an answer's end is searched, and for so many objects, since a failed try can read it all.
_SEARCHED = 2 * 1024 * 1024
_MOST_TRIES = 200
_OPENING = re.compile(r'\{\s*"')
# Models put raw line breaks in strings.
_DECODER = json.JSONDecoder(strict=False)


def asking_for(schema: Mapping[str, Any], prompt: str) -> str:
    return (
        f"{prompt}\nEnd your last message with your answer: one JSON object that fits this JSON "
        f"schema, and no other such object.\n{json.dumps(schema)}\n"
    )


def found_in(text: str, schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """The object, bare or among prose and fences. It is not yet validated.

    None if there are two that differ: one may be quoted from the repository, to pass for a verdict.
    """
    text, keys = text[-_SEARCHED:], schema.get("properties", {}).keys()
    answers: list[dict[str, Any]] = []
    place = 0
    for _ in range(_MOST_TRIES):
        if not (opening := _OPENING.search(text, place)):
            return answers[0] if len(answers) == 1 else None
        try:
            value, place = _DECODER.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            if any(f'"{key}"' in text[opening.start() : error.pos] for key in keys):
                return None  # A broken answer, which a quoted one must not stand in for.
            place = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return None
        else:
            # One shared key among others is chance, as a quoted package.json has a "version".
            shared = len(value.keys() & keys)
            if (shared > 1 or shared == len(value)) and value not in answers:
                answers.append(value)
    return None
