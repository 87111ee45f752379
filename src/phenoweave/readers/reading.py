"""Carries out a plan."""

from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path

from phenoweave.engines import Engine
from phenoweave.engines.sql import NO_KEY, NO_NUMBER, NO_TEXT, NO_TIME
from phenoweave.errors import PhenoweaveError, suggest
from phenoweave.progress import track
from phenoweave.readers import people
from phenoweave.readers.catalog import Catalog
from phenoweave.readers.events import EventTable
from phenoweave.readers.plan import Mapped, Plan
from phenoweave.readers.records import Records, Term, Terms
from phenoweave.spec import Data, Episodes, Events, Source, Subjects
from phenoweave.tables import Clock
from phenoweave.tables.table import ROW

_TIMES = f"{NO_KEY} AS subject, {NO_KEY} AS episode, {NO_TIME} AS happened, {NO_TIME} AS known, {NO_TIME} AS on_day"
_NO_EVENTS = f"SELECT {_TIMES}, {NO_KEY} AS term, {NO_NUMBER} AS amount, {NO_KEY} AS place WHERE FALSE"
_NO_NOTES = f"SELECT {_TIMES}, {NO_TEXT} AS body WHERE FALSE"
_NO_IDS = f"SELECT {NO_TEXT} AS subject_id, {NO_TEXT} AS episode_id"


def _same_table(one: Source, other: Source) -> bool:
    same_file = (
        one.file == other.file
        if isinstance(one.file, Path) and isinstance(other.file, Path)
        else one.file is other.file
    )
    return same_file and (one.sheet, one.url, one.table) == (other.sheet, other.url, other.table)


def _linked(events: Events, subjects: Subjects | None, episodes: Episodes | None) -> Events:
    if not events.episode and episodes and _same_table(events, episodes):
        return events.model_copy(update={"episode": episodes.id or ROW})
    if events.billing and not events.episode:
        raise PhenoweaveError(
            f"The billing codes in {events.title} have no discharge to wait for. Name its `episode` column."
        )
    if events.subject or events.episode:
        return events
    if subjects and _same_table(events, subjects):
        return events.model_copy(update={"subject": subjects.id})
    raise PhenoweaveError(f"The events in {events.title} belong to nobody. Name its `subject` or `episode` column.")


def plan_for(data: Data, engine: Engine) -> Plan:
    if data.format:
        layout = import_module(f"phenoweave.readers.layouts.{data.format.replace('-', '_')}")
        plan: Plan = layout.plan(Catalog(data), engine)
    else:
        plan = Plan(
            Mapped(data.inherited_by(data.subjects)) if data.subjects else None,
            Mapped(data.inherited_by(data.episodes)) if data.episodes else None,
        )
    plan.events += [Mapped(data.inherited_by(_linked(e, data.subjects, data.episodes))) for e in data.events]
    return plan


def read(
    data: Data,
    engine: Engine,
    columns: Collection[str] = (),
    optional: Collection[str] = (),
    whole_records: bool = True,
    only: Callable[[Term, Terms], bool] | None = None,
    people_only: bool = False,
) -> Records:
    """Read the records into the engine.

    `columns` and `optional` name more columns of the episodes or subjects to carry along. `whole_records` is false
    if the study cuts its own episodes. With `only`, other events are passed over and rows are not tallied.
    """
    plan, clock = plan_for(data, engine), Clock()
    plan.events = [] if people_only else plan.events
    records = Records(
        engine, plan.dating, deaths_known_for=plan.deaths_known_for, files=plan.files, renumbered=plan.renumbered
    )
    records.descendants = plan.descendants or records.descendants
    wanted, header = [*columns, *optional], []
    if plan.episodes:
        header += people.read_episodes(plan.episodes, wanted, records, clock)
    if plan.subjects:
        header += people.read_subjects(plan.subjects, wanted, records, clock)
    for name in columns:
        if name not in records.columns:
            titles = " or ".join(tally.title for tally in records.tallies) or "a subjects or episodes table"
            raise PhenoweaveError(f"There is no column '{name}' in {titles}. {suggest(name, header)}")

    tables = [EventTable(mapped, records, clock) for mapped in track(plan.events, "Reading tables")]
    naming_episodes = [table.ids for table in tables if table.spec.episode]
    records.has_episodes = bool(plan.episodes or naming_episodes)
    if not plan.episodes:
        people.infer_episodes(records, naming_episodes or [_NO_IDS])
    if not plan.subjects:
        named = [f"SELECT subject_id FROM ({table.ids}) i" for table in tables if table.spec.subject]
        people.infer_subjects(records, ["SELECT subject_id FROM given_episodes", *named])
    people.link_episodes(records)
    people.read_periods(plan.periods, records, clock)

    events, notes = [_NO_EVENTS], [_NO_NOTES]
    test = (lambda term: only(term, records.terms)) if only else None
    for table in track(tables, "Linking events"):
        (notes if table.spec.text else events).append(table.read(whole_records and not records.has_episodes, test))
    engine.step("events", " UNION ALL ".join(events), keep=False)
    number = "ROW_NUMBER() OVER (ORDER BY subject, happened, known, episode, MD5(body))"
    engine.step("notes", f"SELECT CAST({number} AS BIGINT) AS note, * FROM ({' UNION ALL '.join(notes)}) n")
    records.has_notes = len(notes) > 1 and bool(engine.rows("SELECT 1 FROM notes LIMIT 1"))
    records.tallies += plan.tallies
    return records
