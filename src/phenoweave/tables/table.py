"""A source's columns inside an engine, and the SQL that reads each as text, a time or a number."""

import math
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain
from typing import Any

import pyarrow as pa

from phenoweave.clock import midnight
from phenoweave.engines import Engine
from phenoweave.engines.sql import NO_NUMBER, NO_TEXT, among, literal
from phenoweave.errors import PhenoweaveError
from phenoweave.spec import Source
from phenoweave.tables import formats
from phenoweave.tables.cells import YES, fold
from phenoweave.tables.dates import Unreadable
from phenoweave.tables.headers import position
from phenoweave.tables.numbers import read_numbers
from phenoweave.tables.times import Clock, Time, typed_time, written_time

ROW = "#row"
"""A column that every table has: the row's number, from 1."""
_LARGEST = 1e30
_NO_DATE = midnight(date(9999, 1, 1))
"""Databases write 9999-12-31 for what has not happened."""


@dataclass(frozen=True)
class Number:
    """SQL for a result's number, for its text where it is a level, and for whether it is infinite."""

    value: str = NO_NUMBER
    level: str = NO_TEXT
    infinite: str = "FALSE"


def columns_in(template: str) -> list[str]:
    return [name for _, name, _, _ in string.Formatter().parse(template) if name]


class Table:
    """Only the named columns are read. An `optional` one that the source lacks reads as null."""

    def __init__(
        self,
        engine: Engine,
        source: Source,
        required: Collection[str],
        optional: Collection[str] = (),
        clock: Clock | None = None,
        **dialect: Any,
    ) -> None:
        self.engine, self.title, self.clock = engine, source.title, clock or Clock()
        self._reader = formats.open_source(source, [*required, *optional], **dialect)
        self.header = self._reader.header
        self.spelling = source.model_copy(update={"separator": getattr(self._reader, "separator", None)})
        present = set(map(fold, self.header))
        names = [name for name in chain(required, (n for n in optional if fold(n) in present)) if name != ROW]
        found = {name: position(name, self.header, self.title) for name in names}
        self._positions = sorted(set(found.values())) or [0]
        self._slots = {name: self._positions.index(index) for name, index in found.items()}
        self.name, self.joins = engine.fresh("source"), ""
        self._types = self._attach(numbered=ROW in required)
        self._times: dict[str, Time] = {}
        if ROW in required:
            self._slots[ROW] = len(self._positions)

    def _attach(self, numbered: bool) -> list[pa.DataType]:
        reader = self._reader
        if isinstance(reader, formats.Parquet) and not numbered:
            fields = [reader.schema.field(i) for i in self._positions]
            if all(formats.plain_type(field.type) == field.type for field in fields):
                self.engine.attach(self.name, reader.files, [field.name for field in fields])
                return [field.type for field in fields]
        batches = self._staged(numbered)
        first = next(batches)
        self.engine.attach(self.name, [self.engine.spool(chain([first], batches), first.schema)], first.schema.names)
        return first.schema.types

    def _staged(self, numbered: bool) -> Iterator[pa.RecordBatch]:
        done, names = 0, [f"c{i}" for i in range(len(self._positions) + numbered)]
        for columns in self._reader.batches(self._positions):
            try:
                columns = [formats.plain(column) for column in columns]
            except pa.ArrowException as error:
                raise PhenoweaveError(f"{self.title} has a column that is no text, number or time ({error}).") from None
            if numbered:
                columns.append(pa.array(range(done + 1, done + 1 + len(columns[0])), pa.int64()))
            done += len(columns[0])
            yield pa.record_batch(columns, names)
        if not done:
            yield pa.record_batch([pa.nulls(0, pa.string())] * len(names), names)

    @property
    def source(self) -> str:
        """The FROM clause that the expressions handed out so far need."""
        return f"{self.name} t{self.joins}"

    @property
    def skipped(self) -> int:
        """Lines of the file that were no records: blank ones and totals."""
        return self._reader.skipped

    def has(self, column: str | None) -> bool:
        return column in self._slots

    def cell(self, column: str) -> str:
        """The value in the source's own type."""
        return f"t.c{self._slots[column]}"

    def raw(self, column: str | None) -> str:
        """The value as text, untrimmed. A whole number in a column of floats loses its `.0`."""
        if column not in self._slots:
            return NO_TEXT
        cell = f"t.c{self._slots[column]}"
        if pa.types.is_floating(self._types[self._slots[column]]):
            whole = (
                f"CASE WHEN ABS({cell}) < 1e15 THEN CASE WHEN {cell} = FLOOR({cell}) THEN CAST({cell} AS BIGINT) END "
                "END"
            )
            return f"COALESCE(CAST({whole} AS STRING), CASE WHEN NOT isnan({cell}) THEN CAST({cell} AS STRING) END)"
        return f"CAST({cell} AS STRING)"

    def text(self, column: str | None) -> str:
        if column in self._slots and pa.types.is_integer(self._types[self._slots[column]]):
            return self.raw(column)
        return f"NULLIF(TRIM({self.raw(column)}), '')"

    def id(self, column: str | None) -> str:
        text = self.text(column)
        if column in self._slots and not pa.types.is_integer(self._types[self._slots[column]]):
            rounded = f"regexp_extract({text}, '^-?[0-9][.][0-9]+[eE][+]?[12][0-9]$', 0) <> ''"
            if examples := self._distinct(text, f"CASE WHEN INSTR({self.raw(column)}, '.') > 0 THEN {rounded} END"):
                raise self.fault(column, examples[0], "is an id that was rounded as a number. Export ids as text.")
        return text

    def is_one_of(self, column: str | None, values: Collection[str]) -> str:
        return f"COALESCE({among(f'LOWER({self.text(column)})', [v.strip().lower() for v in values])}, FALSE)"

    def yes(self, column: str | None) -> str:
        return self.is_one_of(column, YES)

    def time(self, column: str | None, *, exact: bool = False) -> Time:
        """`exact` says that a timestamp at midnight is a moment even where all of them are."""
        if column is None or column not in self._slots:
            return Time()
        if column not in self._times:
            slot, source = self._slots[column], f"{self.name} t"
            if pa.types.is_temporal(self._types[slot]):
                found = typed_time(self.engine, source, f"t.c{slot}", self._types[slot], exact)
            else:
                try:
                    found = written_time(self.engine, source, self.text(column), self.spelling, self.clock)
                except Unreadable as error:
                    raise self.fault(column, *error.args) from None
            self.joins += found.joins
            first, last = (f"NULLIF(LEAST({sql}, {_NO_DATE}), {_NO_DATE})" for sql in (found.first, found.last))
            self._times[column] = replace(found, first=first, last=last)
        return self._times[column]

    def number(self, column: str | None) -> Number:
        if column is None or column not in self._slots:
            return Number()
        if pa.types.is_floating(self._types[self._slots[column]]):
            cell = f"CAST(t.c{self._slots[column]} AS DOUBLE)"
            infinite = f"COALESCE(ABS({cell}) >= {_LARGEST} AND NOT isnan({cell}), FALSE)"
            if self.spelling.missing:
                cell = f"CASE WHEN NOT {self.is_one_of(column, self.spelling.missing)} THEN {cell} END"
            return Number(f"CASE WHEN ABS({cell}) < {_LARGEST} THEN {cell} END", NO_TEXT, infinite)
        return self._written_number(column)

    def _written_number(self, column: str) -> Number:
        """SQL casts the plain numbers. The others, and all with a point where commas occur, are read in Python."""
        text = self.text(column)
        cast = f"TRY_CAST({text} AS DOUBLE)"
        plain = f"ABS({cast}) < {_LARGEST} AND INSTR({text}, '_') = 0 AND RIGHT({text}, 1) < 'A'"
        plain += f" AND NOT {among(text, self.spelling.missing)}"
        others = self._distinct(text, f"NOT COALESCE({plain}, FALSE)")
        if self.spelling.decimal == "comma" or (not self.spelling.decimal and any("," in t for t in others)):
            plain += f" AND INSTR({text}, '.') = 0"
            others = self._distinct(text, f"NOT COALESCE({plain}, FALSE)")
        if not others:
            return Number(cast)
        rows = [
            (written, None, written, 0)
            if number is None
            else (written, number if abs(number) < _LARGEST else None, None, not math.isnan(number))
            for written, number in read_numbers(others, self.spelling, f"{self.title}, column '{column}'").items()
        ]
        n = self.engine.lookup(rows, written="STRING", number="DOUBLE", level="STRING", given="INT")
        self.joins += f" LEFT JOIN {n} ON {n}.written = {text}"
        value = f"CASE WHEN {n}.written IS NULL THEN {cast} ELSE {n}.number END"
        return Number(value, f"{n}.level", f"COALESCE({n}.given = 1 AND {n}.number IS NULL, FALSE)")

    def _distinct(self, text: str, condition: str) -> list[str]:
        query = f"SELECT DISTINCT {text} FROM {self.name} t WHERE {text} IS NOT NULL AND {condition} ORDER BY 1"
        return [row[0] for row in self.engine.rows(query)]

    def sql(self, template: str) -> str:
        """Fill a template's `{column}` marks with each column as text."""
        return template.format_map({name: self.text(name) for name in columns_in(template)})

    def extend(self, columns: Mapping[str, str], joins: str = "") -> None:
        """Add columns of text, each computed by SQL over this table and any joined to it."""
        added = [f"CAST({sql} AS STRING) AS c{len(self._types) + i}" for i, sql in enumerate(columns.values())]
        source, self.name = self.name, self.engine.fresh("source")
        self.engine.step(self.name, f"SELECT {', '.join(['t.*', *added])} FROM {source} t {joins}")
        for name in columns:
            self._slots[name] = len(self._types)
            self._types.append(pa.string())

    def narrow(self, condition: str) -> None:
        source, self.name = self.name, self.engine.fresh("source")
        self.engine.step(self.name, f"SELECT * FROM {source} t WHERE {condition}", keep=False)

    def values(self, columns: Sequence[str]) -> list[tuple[Any, ...]]:
        """The distinct rows of some columns, as text."""
        return self.engine.rows(f"SELECT DISTINCT {', '.join(map(self.text, columns))} FROM {self.name} t")

    def fault(self, column: str, value: str, problem: str) -> PhenoweaveError:
        """An error that names the first row with this value, or else with this text inside a value."""
        text = self.text(column)
        query = f"SELECT {text} FROM {self.name} t WHERE INSTR({text}, {literal(value)}) > 0 ORDER BY LENGTH({text}), 1"
        whole = self.engine.value(f"{query} LIMIT 1") or value
        return PhenoweaveError(
            f"{self.title}, column '{column}'{self._row_of(column, whole)}: '{whole[:80]}' {problem}"
        )

    def _row_of(self, column: str, value: str) -> str:
        import pyarrow.compute as pc

        done = 0
        for (cells,) in self._reader.batches(self._positions[self._slots[column] :][:1] or [0]):
            index = pc.index(pc.utf8_trim_whitespace(formats.plain(cells).cast(pa.string())), value).as_py()
            if index >= 0:
                return f", row {done + index + 1} below the header"
            done += len(cells)
        return ""
