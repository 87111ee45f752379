"""Pieces of SQL that mean the same on every engine. Users' text enters a query only through `literal`."""

import re
from collections.abc import Iterable, Mapping

from phenoweave.clock import DAY

NO_TIME = "CAST(NULL AS BIGINT)"
NO_KEY = "CAST(NULL AS INT)"
NO_TEXT = "CAST(NULL AS STRING)"
NO_NUMBER = "CAST(NULL AS DOUBLE)"
_ESCAPED_DIFFERENTLY = re.compile(r"(['\\$\x00-\x1f])")


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"CAST('{value}' AS DOUBLE)"
    if not isinstance(value, str):
        return str(int(value))  # type: ignore[call-overload]
    pieces = [f"CHR({ord(p)})" if i % 2 else f"'{p}'" for i, p in enumerate(_ESCAPED_DIFFERENTLY.split(value))]
    return pieces[0] if len(pieces) == 1 else f"CONCAT({', '.join(pieces)})"


def among(expression: str, values: Iterable[object]) -> str:
    options = ", ".join(map(literal, values))
    return f"{expression} IN ({options})" if options else "FALSE"


def case(branches: Iterable[tuple[str, object]], otherwise: object = "NULL") -> str:
    """The result of the first condition that holds. Conditions and results are both SQL."""
    whens = " ".join(f"WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE {whens} ELSE {otherwise} END" if whens else str(otherwise)


def day_start(time: str) -> str:
    """In whole numbers: a division would round the last microsecond of a far-off day into the next."""
    return f"({time} - (({time}) % {DAY} + {DAY}) % {DAY})"


def day_end(time: str) -> str:
    return f"({day_start(time)} + {DAY - 1})"


def earliest(time: str) -> str:
    """A day's last moment stands for a bare date, which may mean any time from that day's start."""
    return f"(CASE WHEN {time} = {day_end(time)} THEN {day_start(time)} ELSE {time} END)"


def select(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in columns.items())


def calendar(time: str) -> str:
    """A time's date as the number YYYYMMDD."""
    moment = f"timestamp_micros({time})"
    return f"(YEAR({moment}) * 10000 + MONTH({moment}) * 100 + DAY({moment}))"


def drawn(seed: int, purpose: str, key: str) -> str:
    """A random hexadecimal text that depends on nothing but the seed, the purpose and the key."""
    return f"MD5(CONCAT('{seed}:{purpose}:', {key}))"
