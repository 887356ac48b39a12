"""Mutations that keep JSON well formed. Random bytes seldom get past `json`, which is not ours."""

import json
import math
import re

_ODD_VALUES = [
    *(None, True, False, 0, 1, 2, -1, 0.5, 1e308, math.inf, math.nan),
    *(2**31, 2**53 - 1, 2**53, 2**63 - 1, 2**64, 10**400),
    *("", " ", "\0", "\n", "\ud800", "\u2028", "é", "²", "İ", "../x", "-x", "x" * 300),
    *([], {}, [None], [[]], [""], [{}], {"": None}),
]


class Mutator:
    def __init__(self, seeds, mutate_bytes):
        self._mutate_bytes = mutate_bytes
        self._lines = [line for seed in seeds for line in seed.splitlines(keepends=True)]
        self._words = [word for seed in seeds for word in re.findall(rb"[\w./-]+ ?", seed)]
        documents = [value for value in map(_parsed, self._lines) if value is not None]
        self._members = [(key, holder[key]) for holder, key in _places(documents)]

    def mutate(self, data, most, random):
        lines = data.splitlines(keepends=True) or [b""]
        at, way = random.randrange(len(lines)), random.random()
        if way < 0.1:
            lines.insert(at, random.choice(self._lines))
        elif way < 0.2:
            cut = random.randint(0, len(lines[at]))
            piece = b"".join(random.choices(self._words, k=random.randint(1, 3)))
            lines[at] = lines[at][:cut] + piece * (400 if way < 0.11 else 1) + lines[at][cut:]
        elif way < 0.75 and self._members and (value := _parsed(lines[at])) is not None:
            lines[at] = self._edited(value, random) + b"\n"
        else:
            return self._mutate_bytes(data, most)
        return b"".join(lines)[:most]

    def _edited(self, value, random):
        top = [value]
        holder, key = random.choice(list(_places(top)))
        name, known = random.choice(self._members)
        way = random.randrange(5)
        if way == 0 and holder is not top:
            del holder[key]
        elif way == 1 and isinstance(holder, dict):
            holder[str(name if random.random() < 0.8 else random.choice(_ODD_VALUES))] = known
        elif way == 1:
            holder.append(holder[key])
        elif way == 2 and isinstance(holder[key], str):
            text = holder[key].encode(errors="replace")
            holder[key] = self._mutate_bytes(text, len(text) + 20).decode(errors="replace")
        else:
            holder[key] = known if way == 3 else random.choice(_ODD_VALUES)
        return json.dumps(top[0], separators=(",", ":")).encode()


def _parsed(line):
    # Deeper nesting is left to the byte mutations, so that we never exhaust our own stack.
    if line.count(b"[") + line.count(b"{") > 200:
        return None
    try:
        return json.loads(line)
    except ValueError:
        return None


def _places(holder):
    """Every value inside, as its container and its key."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
