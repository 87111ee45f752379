"""The `subjects` and `episodes` tables: one row for each id, with copies counted and disagreements refused."""

from collections.abc import Collection
from typing import Literal

from phenoweave.clock import MINUTE
from phenoweave.engines.sql import NO_TEXT, NO_TIME, select
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.plan import Mapped, S, filters, first_reason, open_mapped, tally, whole
from phenoweave.readers.records import Column, Records
from phenoweave.spec import Episodes, Source, Subjects
from phenoweave.tables import Clock, Table
from phenoweave.tables.table import ROW
from phenoweave.tables.times import Time


def time_in(table: Table, mapped: Mapped[S], column: str | None) -> Time:
    if mapped.minutes and table.has(column):
        moment = f"CAST(FLOOR(TRY_CAST({table.text(column)} AS DOUBLE) * {MINUTE}) AS BIGINT)"
        return Time(moment, moment)
    return table.time(column, exact=mapped.exact)


def _carried(
    table: Table,
    owner: Literal["subjects", "episodes"],
    attributes: list[str],
    wanted: Collection[str],
    records: Records,
) -> dict[str, str]:
    """Episodes are read first, so their column wins where both tables have one of a name."""
    found = {}
    for i, name in enumerate(dict.fromkeys([*attributes, *wanted])):
        if table.has(name) and name not in records.columns:
            records.columns[name] = Column(owner, f"{owner[0]}{i}", table.title, table.spelling, name in attributes)
            found[f"{owner[0]}{i}"] = table.text(name)
    return found


def _distinct(records: Records, name: str, table: Table, fields: dict[str, str], reasons: dict[str, str]) -> None:
    """The first field is the id."""
    engine, key = records.engine, next(iter(fields))
    rows = f"SELECT {select(fields)}, {first_reason(reasons)} AS reason FROM {table.source}"
    engine.step(f"{name}_read", f"SELECT *, COUNT(*) AS copies FROM ({rows}) r GROUP BY {', '.join(fields)}, reason")
    engine.step(name, f"SELECT {', '.join(fields)} FROM {name}_read WHERE reason IS NULL", keep=False)
    if clash := engine.value(f"SELECT {key} FROM {name} GROUP BY 1 HAVING COUNT(*) > 1 ORDER BY 1 LIMIT 1"):
        raise PhenoweaveError(
            f"{table.title} has several rows for the id '{clash}', and they disagree. Keep one row for each id."
        )
    counts = engine.rows(f"SELECT reason, COUNT(*), SUM(copies) FROM {name}_read GROUP BY 1")
    records.tallies.append(found := tally(table, reasons, counts))
    if not found.used:
        raise PhenoweaveError(f"{table.title} has no rows to use. Check the export, and any `keep` or `drop`.")


def read_episodes(mapped: Mapped[Episodes], wanted: Collection[str], records: Records, clock: Clock) -> list[str]:
    """Makes `given_episodes`, which `link_episodes` completes. Returns the table's header."""
    spec = mapped.spec
    named = [spec.id or ROW, spec.subject, spec.start, spec.end, spec.type, spec.died, *spec.attributes]
    table = open_mapped(mapped, named, records, clock, wanted)
    fields = {
        "episode_id": table.id(spec.id or ROW),
        "subject_id": table.id(spec.subject or spec.id or ROW),
        "began": time_in(table, mapped, spec.start).first,
        "ended": time_in(table, mapped, spec.end).last,
        "visit": table.text(spec.type),
        "died": f"CASE WHEN {table.text(spec.died)} IS NOT NULL THEN {table.yes(spec.died)} END",
    } | _carried(table, "episodes", spec.attributes, wanted, records)
    given = {"began": spec.start, "ended": spec.end, "visit": spec.type, "died": spec.died}
    records.present |= {name for name, column in given.items() if table.has(column)}
    no_id = {"no id": f"{fields['episode_id']} IS NULL OR {fields['subject_id']} IS NULL"}
    _distinct(records, "given_episodes", table, fields, no_id | filters(mapped, table))
    return table.header


def read_subjects(mapped: Mapped[Subjects], wanted: Collection[str], records: Records, clock: Clock) -> list[str]:
    spec = mapped.spec
    named = [spec.id, spec.birth, spec.death, spec.observed_from, spec.observed_to, *spec.attributes]
    table = open_mapped(mapped, named, records, clock, wanted)
    fields = {
        "subject_id": table.id(spec.id),
        "birth": table.time(spec.birth).first,
        "death": table.time(spec.death, exact=mapped.exact).last,
        "observed_from": table.time(spec.observed_from).first,
        "observed_to": table.time(spec.observed_to).last,
    } | _carried(table, "subjects", spec.attributes, wanted, records)
    records.present |= {name for name in ("birth", "death") if table.has(getattr(spec, name))}
    _distinct(
        records, "given_subjects", table, fields, {"no id": f"{fields['subject_id']} IS NULL"} | filters(mapped, table)
    )
    _number_subjects(records)
    return table.header


def infer_subjects(records: Records, ids: list[str]) -> None:
    """Where there is no table of subjects, they are whoever these queries name."""
    blanks = ", ".join(f"{NO_TIME} AS {name}" for name in ("birth", "death", "observed_from", "observed_to"))
    query = f"SELECT DISTINCT subject_id, {blanks} FROM ({' UNION ALL '.join(ids)}) i WHERE subject_id IS NOT NULL"
    records.engine.step("given_subjects", query, keep=False)
    _number_subjects(records)


def infer_episodes(records: Records, pairs: list[str]) -> None:
    """Where events name episodes that no table lists."""
    blanks = f"{NO_TIME} AS began, {NO_TIME} AS ended, {NO_TEXT} AS visit, CAST(NULL AS BOOLEAN) AS died"
    subject = "COALESCE(MIN(subject_id), episode_id) AS subject_id"
    source = f"({' UNION ALL '.join(pairs)}) p WHERE episode_id IS NOT NULL GROUP BY episode_id"
    records.engine.step("given_episodes", f"SELECT episode_id, {subject}, {blanks} FROM {source}")
    clash = f"SELECT episode_id FROM {source} HAVING MIN(subject_id) <> MAX(subject_id) ORDER BY 1 LIMIT 1"
    if shared := records.engine.value(clash):
        raise PhenoweaveError(f"The episode id '{shared}' is used for several subjects. Give each episode its own id.")


def _number_subjects(records: Records) -> None:
    key = "CAST(ROW_NUMBER() OVER (ORDER BY subject_id) AS INT)"
    records.engine.step("subjects", f"SELECT {key} AS subject, * FROM given_subjects")


def link_episodes(records: Records) -> None:
    engine = records.engine
    key = "CAST(ROW_NUMBER() OVER (ORDER BY e.episode_id) AS INT)"
    joined = "given_episodes e JOIN subjects s ON s.subject_id = e.subject_id"
    engine.step("episodes", f"SELECT {key} AS episode, s.subject, e.* FROM {joined}")
    linked, given = (engine.value(f"SELECT COUNT(*) FROM {name}") for name in ("episodes", "given_episodes"))
    if given and not linked:
        examples = [engine.value(f"SELECT MIN(subject_id) FROM {name}") for name in ("given_episodes", "subjects")]
        raise PhenoweaveError(
            f"No episode's subject (such as '{examples[0]}') is in the subjects table (such as '{examples[1]}'). "
            "Check the `subject` column, and that ids are spelled alike."
        )
    if given > linked:
        records.tallies[0].used -= given - linked
        records.tallies[0].left_out["its subject is not in the subjects table"] += given - linked


def read_periods(source: Source | None, records: Records, clock: Clock) -> None:
    """From OMOP's table, in which a subject can have several; or else from the subjects' own columns."""
    query = "SELECT subject, observed_from AS opened, observed_to AS closed FROM subjects"
    if source:
        ends = [f"observation_period_{end}_date" for end in ("start", "end")]
        table = Table(records.engine, source, ["person_id", *ends], clock=clock)
        opened, closed = table.time(ends[0]).first, table.time(ends[1]).last
        joined = f"{table.source} JOIN subjects s ON s.subject_id = {table.sql(whole('person_id'))}"
        query = f"SELECT s.subject, {opened} AS opened, {closed} AS closed FROM {joined}"
    records.engine.step("periods", query, keep=False)
