"""Dates and clock times that are not plain ISO text, read one distinct value at a time."""

import calendar
import re
from collections.abc import Collection
from datetime import date

from phenoweave.clock import DAY, HOUR, MINUTE, SECOND, midnight
from phenoweave.spec.data import Spelling
from phenoweave.tables.cells import fold, is_missing

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: i for i, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_NUMERIC = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:t?([01]\d|2[0-3])([0-5]\d)([0-5]\d)?)?")
_CLOCK = re.compile(
    r"[ t:,]+(\d\d?):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?(z|utc|gmt|([+-])(\d\d):?(\d\d)?)?"
)
ISO_REMEDY = "Write dates like 2015-03-24, or list this value under the table's `missing`."


class Unreadable(Exception):
    """A value, and what is wrong with it."""


def _day_first(texts: Collection[str], spelling: Spelling) -> bool:
    if spelling.dates in ("day-first", "month-first"):
        return spelling.dates == "day-first"
    pairs = {text: (int(m[1]), int(m[2])) for text in sorted(texts) if (m := _NUMERIC.fullmatch(fold(text)))}
    days = [text for text, (first, second) in pairs.items() if first > 12 >= second]
    months = [text for text, (first, second) in pairs.items() if second > 12 >= first]
    if days and months:
        raise Unreadable(days[0], f"has the day first, but '{months[0]}' has the month first. Use one order.")
    unsure = [text for text, (first, second) in pairs.items() if first != second and max(first, second) <= 12]
    if unsure and not (days or months):
        remedy = "Add `dates: day-first` or `dates: month-first` to this table."
        raise Unreadable(unsure[0], f"could have the day or the month first. {remedy}")
    return bool(days)


def _fields(key: str, day_first: bool) -> tuple[str, str | int | None, str | None]:
    """Year, month and day, as far as they are given."""
    if found := _YEAR_FIRST.fullmatch(key):
        return found[1], found[2], found[3]
    if found := _NUMERIC.fullmatch(key):
        return (found[3], found[2], found[1]) if day_first else (found[3], found[1], found[2])
    (month,) = (_MONTH[word] for word in re.findall(r"[a-z]+", key) if word in _MONTH)
    numbers = re.findall(r"\d+", key)
    year, *day = numbers if numbers and len(numbers[0]) == 4 else numbers[::-1]
    if len(day) > 1:
        raise ValueError(key)
    return year, month, day[0] if day else None


def _period(text: str, day_first: bool, spreadsheet: bool) -> tuple[int, int]:
    key = fold(text).removesuffix(".0")
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", key):
        if not spreadsheet:
            raise Unreadable(text, "looks like a spreadsheet's serial date. If it is, add `dates: spreadsheet`.")
        moment = midnight(date(1899, 12, 30)) + round(float(key.replace(",", ".")) * 86_400) * SECOND
        return moment, moment + (0 if moment % DAY else DAY - 1)
    if found := _COMPACT.fullmatch(key):
        years, months, days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        moment = midnight(date(years, months, days)) + hours * HOUR + minutes * MINUTE + seconds * SECOND
        return moment, moment + (0 if found[4] else DAY - 1)
    year, month, day = _fields(key, day_first)
    if len(year) < 4:
        raise Unreadable(text, "has no century. Write years with four digits.")
    first = date(int(year), int(month or 1), int(day or 1))
    last_month = int(month or 12)
    last = date(first.year, last_month, int(day or calendar.monthrange(first.year, last_month)[1]))
    return midnight(first), midnight(last) + DAY - 1


def read_dates(texts: Collection[str], spelling: Spelling) -> dict[str, tuple[int, int]]:
    """The first and last moment of each date. A year or a month is a longer period; missing values are left out."""
    present = sorted(text for text in texts if not is_missing(text, spelling.missing))
    day_first = _day_first(present, spelling)
    periods = {}
    for text in present:
        try:
            periods[text] = _period(text, day_first, spelling.dates == "spreadsheet")
        except ValueError:
            raise Unreadable(text, f"is not a date. {ISO_REMEDY}") from None
    return periods


def read_clock(text: str) -> tuple[int, int | None]:
    """The time since midnight, and the offset from UTC if one is written."""
    found = _CLOCK.fullmatch(text.lower().replace("\u202f", " "))
    if not found or int(found[1]) > (12 if found[4] else 24):
        raise Unreadable(text, "is not a time of day. Write times like 14:30:00 or 14:30:00-05:00.")
    hours = int(found[1]) % 12 + 12 * (found[4] == "p") if found[4] else int(found[1])
    moment = hours * HOUR + int(found[2]) * MINUTE + round(float((found[3] or "0").replace(",", ".")) * SECOND)
    offset = (int(found[7] or 0) * HOUR + int(found[8] or 0) * MINUTE) * (-1 if found[6] == "-" else 1)
    return moment, offset if found[5] else None
