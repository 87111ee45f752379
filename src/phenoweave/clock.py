"""Times and spans are whole microseconds; a time counts from 1970-01-01 on the records' own clock."""

import re
from datetime import date

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY
NEVER = 2**61
ALWAYS = -9999 * YEAR
"""The time of a fact that was always known."""
UNITS = {"min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": YEAR}
SPAN = r"(-?\d{1,7}(?:\.\d+)?) ?(min|h|d|w|y)"


def span(text: str) -> int:
    """The length of a span written like `24h` or `-30d`."""
    found = re.fullmatch(SPAN, text)
    if not found:
        raise ValueError(f"'{text}' is no span of time. Write a number and a unit (min, h, d, w or y), such as 30d")
    length = round(float(found[1]) * UNITS[found[2]])
    if abs(length) > 1000 * YEAR:
        raise ValueError(f"'{text}' is longer than 1,000 years. Write a shorter span")
    return length


def midnight(day: date) -> int:
    return (day - date(1970, 1, 1)).days * DAY
