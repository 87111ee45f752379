"""A plan says which tables to read and how. Each known layout is a plan, and so is a study's own `data`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple

from phenoweave.engines.sql import case
from phenoweave.readers.records import Dating, Described, Records, Tally
from phenoweave.spec import Episodes, Events, Source, Subjects
from phenoweave.spec.data import S
from phenoweave.tables import Clock, Table
from phenoweave.tables.table import ROW, columns_in


class Lookup(NamedTuple):
    """Columns taken from another table, under new names. A table that is missing gives nulls."""

    source: Source | None
    on: str
    """A template over this table's columns."""
    key: str
    """A template over the other's."""
    take: Mapping[str, str]


@dataclass
class Mapped(Generic[S]):
    """A table's public settings, and the steps that a known layout adds. Templates are SQL with `{column}` marks."""

    spec: S
    lookups: list[Lookup] = field(default_factory=list)
    derived: dict[str, str] = field(default_factory=dict)
    """Templates for new columns."""
    dropped: dict[str, str] = field(default_factory=dict)
    """A template condition for each reason to leave a row out."""
    optional: tuple[str, ...] = ()
    """Columns that some versions of the layout lack."""
    aliases: str | None = None
    """A column of other codes for the same event, separated by spaces."""
    billing: str = "FALSE"
    """A template condition for the rows that are known only at discharge."""
    minutes: bool = False
    """Times are minutes from the episode's start."""
    exact: bool = False
    """Midnight is a moment, not a date."""
    spare: bool = False
    """The table may be empty."""
    static: bool = False
    """Rows without a time were always known."""
    rows: str = "TRUE"
    """A template condition for this mapping's share of a table that several read."""
    codes: Callable[[str], Described | None] | None = None
    """What each code means, where the layout says so itself."""
    uncoded: str = "no code"
    """Why a row that has no term is left out."""
    title: str | None = None
    """What to call a table that the layout wrote to a scratch file."""


@dataclass
class Plan:
    subjects: Mapped[Subjects] | None = None
    episodes: Mapped[Episodes] | None = None
    events: list[Mapped[Events]] = field(default_factory=list)
    dating: Dating = "calendar"
    deaths_known_for: int | None = None
    descendants: Callable[[Iterable[str]], set[str]] | None = None
    renumbered: bool = False
    periods: Source | None = None
    """OMOP's observation periods."""
    tallies: list[Tally] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)


def whole(column: str) -> str:
    """A template for an OMOP id, which may be written `6.0`. It never passes through a float."""
    cell = f"{{{column}}}"
    return f"CASE WHEN {cell} LIKE '%.0' THEN SUBSTR({cell}, 1, LENGTH({cell}) - 2) ELSE {cell} END"


def open_mapped(
    mapped: Mapped[S], columns: Iterable[str | None], records: Records, clock: Clock, optional: Iterable[str] = ()
) -> Table:
    """The table with its looked-up and derived columns in place."""
    spec, engine = mapped.spec, records.engine
    made = {*mapped.derived, *(name for lookup in mapped.lookups for name in lookup.take)}
    templates = [
        *mapped.derived.values(),
        *mapped.dropped.values(),
        *(k.on for k in mapped.lookups),
        mapped.billing,
        mapped.rows,
    ]
    named = [name for name in (*columns, *spec.keep, *spec.drop) if name]
    required = [name for name in dict.fromkeys(named) if name not in made and name not in mapped.optional]
    wanted = [*optional, *mapped.optional, *(name for template in templates for name in columns_in(template))]
    table = Table(engine, spec, required, [name for name in wanted if name != ROW], clock)
    table.title = mapped.title or table.title
    if mapped.rows != "TRUE":
        table.narrow(table.sql(mapped.rows))
    for lookup in mapped.lookups:
        if lookup.source is None:
            table.extend(dict.fromkeys(lookup.take, "NULL"))
            continue
        taken = [name for template in lookup.take.values() for name in columns_in(template)]
        other = Table(engine, lookup.source, columns_in(lookup.key), taken)
        values = ", ".join(f"MIN({other.sql(template)}) AS v{i}" for i, template in enumerate(lookup.take.values()))
        found = f"(SELECT {other.sql(lookup.key)} AS k, {values} FROM {other.source} GROUP BY 1)"
        joins = f"LEFT JOIN {found} o ON o.k = {table.sql(lookup.on)}"
        table.extend({name: f"o.v{i}" for i, name in enumerate(lookup.take)}, joins)
    if mapped.derived:
        table.extend({name: table.sql(template) for name, template in mapped.derived.items()})
    for source in (spec, *(lookup.source for lookup in mapped.lookups)):
        if source and isinstance(source.file, Path) and engine.scratch not in source.file.parents:
            records.files.append(source.file)
    return table


def filters(mapped: Mapped[S], table: Table) -> dict[str, str]:
    """The condition for each reason that the plan gives to leave a row out."""
    found = {reason: table.sql(template) for reason, template in mapped.dropped.items()}
    for column, values in mapped.spec.keep.items():
        found[f"not among the values of '{column}' to keep"] = f"NOT {table.is_one_of(column, values)}"
    for column, values in mapped.spec.drop.items():
        found[f"among the values of '{column}' to drop"] = table.is_one_of(column, values)
    return found


def first_reason(reasons: Mapping[str, str]) -> str:
    """SQL for the position of the first reason that applies to a row, or null."""
    return f"CAST({case((condition, i) for i, condition in enumerate(reasons.values()))} AS INT)"


def tally(table: Table, reasons: Iterable[str], counts: Iterable[tuple[int | None, int, int]]) -> Tally:
    """From the distinct rows and all rows under each reason."""
    names, found = list(reasons), Tally(table.title)
    found.left_out["an empty line or a total"] = table.skipped
    for reason, distinct, rows in counts:
        if reason is None:
            found.used += int(distinct)
            found.left_out["a copy of another row"] += int(rows - distinct)
        else:
            found.left_out[names[reason]] += int(rows)
    return found
