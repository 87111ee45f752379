"""Turns the distinct spellings in a table of events into terms."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from phenoweave.codes.spelling import looks_like_icd, read_codes
from phenoweave.codes.systems import MIXED, reference, system_named
from phenoweave.readers.plan import Mapped
from phenoweave.readers.records import Described, Term
from phenoweave.spec import Events
from phenoweave.tables.cells import fold, is_missing, level_key, tidy


class Spelled(NamedTuple):
    """An event's cells as they are written."""

    code: str
    system: str = ""
    name: str = ""
    unit: str = ""
    level: str = ""
    aliases: str = ""


def _system(spec: Events, written: str) -> str:
    if spec.system is None or isinstance(spec.system, str):
        return system_named(spec.system, spec.kind)
    stands_for = {level_key(value): system for value, system in spec.system.values.items()}
    return system_named(stands_for.get(level_key(written), written), spec.kind)


def _is_blank(system: str, code: str, spec: Events) -> bool:
    """NA is sodium where results are measured."""
    return is_missing(code, spec.missing) and not (fold(code) == "na" and (spec.value or spec.values) and not system)


def _unit(row: Spelled) -> str:
    return "" if is_missing(row.unit) else fold(row.unit).replace(" ", "")


def resolve(rows: list[Spelled], mapped: Mapped[Events]) -> Iterator[tuple[Spelled, list[Described]]]:
    """What each spelling stands for: nothing if it is blank, several terms if it lists codes."""
    spec = mapped.spec
    if mapped.codes:
        for row in rows:
            given = mapped.codes(row.code)
            yield row, [given._replace(term=given.term._replace(unit=given.term.unit or _unit(row)))] if given else []
        return
    systems = {written: _system(spec, written) for written in {row.system for row in rows}}
    cells: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        if not _is_blank(systems[row.system], row.code, spec):
            cells[systems[row.system]].add(row.code)
    codes, place = {}, f"{mapped.title or spec.title}, column '{(spec.code or spec.values)[0]}'"
    for system, found in cells.items():
        unnamed_icd = spec.system is None and spec.kind == "diagnosis" and looks_like_icd(found)
        codes[system] = read_codes(MIXED if unnamed_icd else system, found, place)
    for row in rows:
        names, aliases = [] if is_missing(row.name) else [tidy(row.name)], list(map(reference, row.aliases.split()))
        readings = dict.fromkeys(codes.get(systems[row.system], {}).get(row.code, []))
        yield row, [Described(Term(spec.kind, *r, _unit(row), level_key(row.level)), names, aliases) for r in readings]
