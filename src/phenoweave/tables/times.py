"""A column of times as whole numbers. ISO text is cast in SQL; other spellings join a table of their readings."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from phenoweave.clock import DAY
from phenoweave.engines import Engine
from phenoweave.engines.sql import NO_TIME, day_start
from phenoweave.spec.data import Spelling
from phenoweave.tables.dates import read_clock, read_dates


@dataclass
class Clock:
    """The offset from UTC to which all times that carry one are moved: the commonest in the first such column."""

    offset: int | None = None


@dataclass(frozen=True)
class Time:
    """SQL for the first and last moment that a value can mean, and for its day as written where that can differ."""

    first: str = NO_TIME
    last: str = NO_TIME
    day: str | None = None
    joins: str = ""


def _has_clock(engine: Engine, source: str, moment: str) -> bool:
    """A column in which every time is midnight holds dates."""
    return bool(engine.rows(f"SELECT 1 FROM {source} WHERE {moment} % {DAY} <> 0 LIMIT 1"))


def typed_time(engine: Engine, source: str, column: str, kind: pa.DataType, exact: bool) -> Time:
    moment = f"unix_micros(CAST({column} AS TIMESTAMP))"
    timed = exact or (pa.types.is_timestamp(kind) and _has_clock(engine, source, moment))
    return Time(moment, moment if timed else f"({moment} + {DAY - 1})")


def written_time(engine: Engine, source: str, text: str, spelling: Spelling, clock: Clock) -> Time:
    unzoned = (
        f"LENGTH({text}) IN (10, 16) OR LENGTH({text}) >= 19 AND SUBSTR({text}, 17, 1) = ':' AND "
        f"(LENGTH({text}) = 19 OR SUBSTR({text}, 20, 1) = '.' AND TRY_CAST(SUBSTR({text}, 20) AS DOUBLE) < 1)"
    )
    shaped = f"SUBSTR({text}, 5, 1) = '-' AND ({unzoned})"
    iso = f"(CASE WHEN {shaped} THEN unix_micros(TRY_CAST({text} AS TIMESTAMP)) END)"
    other = f"(CASE WHEN {iso} IS NULL THEN {text} END)"
    date_part = f"regexp_extract({other}, '(?s)^(.*?)(?:[ T:,]+[0-9][0-9]?:[0-9][0-9].*)?$', 1)"
    clock_part = f"SUBSTR({other}, LENGTH({date_part}) + 1)"
    written = engine.rows(f"SELECT DISTINCT {date_part} FROM {source} WHERE {other} IS NOT NULL")
    periods = read_dates([row[0] for row in written], spelling)
    timed = _has_clock(engine, source, iso)
    iso_last = f"({iso} + CASE WHEN LENGTH({text}) = 10 THEN {DAY - 1} ELSE 0 END)"
    if not periods:
        return Time(iso, iso_last if timed else f"({iso} + {DAY - 1})")

    uses = dict(engine.rows(f"SELECT {clock_part}, COUNT(*) FROM {source} WHERE {clock_part} <> '' GROUP BY 1"))
    clocks = {part: read_clock(part) for part in sorted(uses)}
    offsets: Counter[int] = Counter()
    for part, (_, offset) in clocks.items():
        if offset is not None:
            offsets[offset] += uses[part]
    timed = timed or any(moment for moment, _ in clocks.values()) or any(a == b for a, b in periods.values())
    if offsets and timed and clock.offset is None:
        clock.offset = max(sorted(offsets), key=offsets.__getitem__)
    shifted = [
        (part, moment + (0 if offset is None else (clock.offset or 0) - offset))
        for part, (moment, offset) in clocks.items()
        if timed
    ]
    d = engine.lookup([(t, *period) for t, period in periods.items()], written="STRING", lo="BIGINT", hi="BIGINT")
    c = engine.lookup(shifted, written="STRING", moment="BIGINT")
    return Time(
        first=f"COALESCE({iso}, {d}.lo + COALESCE({c}.moment, 0))",
        last=f"COALESCE({iso_last if timed else f'{iso} + {DAY - 1}'}, {d}.lo + {c}.moment, {d}.hi)",
        day=day_start(f"COALESCE({iso}, {d}.hi)") if offsets else None,
        joins=f" LEFT JOIN {d} ON {d}.written = {date_part} LEFT JOIN {c} ON {c}.written = {clock_part}",
    )
