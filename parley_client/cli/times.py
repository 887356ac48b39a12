"""Lengths of time and moments, as they are typed in an option."""

import argparse
import re
import time
from datetime import datetime

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _seconds(text: str) -> float | None:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    return float(found[1]) * _UNITS[found[2]] if found else None


def duration(text: str) -> int:
    """Whole seconds, which is also the unit of a bare number."""
    seconds = int(_seconds(text) or _seconds(text + "s") or 0)
    if not seconds:
        raise argparse.ArgumentTypeError("give a time such as 90s, 30m, 4h or 2d")
    return seconds


def moment(text: str) -> float:
    """An age, a time of today or a date, as seconds since the epoch."""
    if (age := _seconds(text)) is not None:
        return time.time() - age
    text = re.sub(r"(^|[T ])(\d:)", r"\g<1>0\2", text.strip().upper(), count=1)
    try:
        if re.match(r"\d\d:", text):
            text = f"{time.strftime('%Y-%m-%d')} {text}"
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        forms = "give an age (30m, 2h, 7d) or a time (14:00, 2026-01-31, 2026-01-31T14:00)"
        raise argparse.ArgumentTypeError(forms) from None
