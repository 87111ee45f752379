"""The OMOP Common Data Model, 5.3 and 5.4."""

from collections.abc import Iterable
from typing import Any

from phenoweave.codes.systems import reference
from phenoweave.engines import Engine
from phenoweave.engines.sql import among
from phenoweave.readers.catalog import Catalog
from phenoweave.readers.plan import Lookup, Mapped, Plan, whole
from phenoweave.spec import Episodes, Events, Source, Subjects
from phenoweave.tables import Table

_BILLING_RECORD = "32821"
_SEXES = {"8507": "male", "8532": "female"}
_VISITS = {"9201": "inpatient", "9202": "outpatient", "9203": "emergency room", "262": "emergency and inpatient"}
_DOMAINS = {
    "condition_occurrence": ("diagnosis", "condition", "condition_start"),
    "procedure_occurrence": ("procedure", "procedure", "procedure"),
    "drug_exposure": ("medication", "drug", "drug_exposure_start"),
    "device_exposure": ("device", "device", "device_exposure_start"),
    "measurement": ("measurement", "measurement", "measurement"),
    "observation": ("observation", "observation", "observation"),
}
_PRIMARY = "('32902', '32903')"


def _link(column: str) -> str:
    return f"NULLIF({whole(column)}, '0')"


def _when(stem: str) -> str:
    """A datetime at midnight says no more than its date."""
    moment = f"{{{stem}_datetime}}"
    return (
        f"CASE WHEN {moment} NOT LIKE '%00:00:00%' THEN {moment} ELSE SUBSTR(COALESCE({{{stem}_date}}, {moment}), 1, "
        "10) END"
    )


def _named(column: str, names: dict[str, str]) -> str:
    return f"CASE {whole(column)} " + " ".join(f"WHEN '{key}' THEN '{name}'" for key, name in names.items()) + " END"


class _Vocabulary:
    """The concept table is read once, however many tables look things up in it."""

    def __init__(self, catalog: Catalog, engine: Engine) -> None:
        self._catalog, self._engine, self.concepts = catalog, engine, None
        if source := catalog.source("concept"):
            columns = ["concept_id", "concept_name", "vocabulary_id", "concept_code"]
            self._table = table = open_vocabulary(engine, source, columns)
            query = f"SELECT {', '.join(f'{table.text(name)} AS {name}' for name in columns)} FROM {table.source}"
            self.concepts = Source(file=engine.spool_query(query))

    def lookup(self, column: str, prefix: str) -> Lookup:
        take = {
            f"{prefix}_name": "{concept_name}",
            f"{prefix}_system": "{vocabulary_id}",
            f"{prefix}_code": "{concept_code}",
        }
        return Lookup(self.concepts, _link(column), whole("concept_id"), take)

    def descendants(self, nodes: Iterable[str]) -> set[str]:
        source = self._catalog.source("concept_ancestor")
        if not source:
            return set()
        wanted = set(nodes)
        ids = {name.removeprefix("omop:") for name in wanted if name.startswith("omop:")}
        if self.concepts:
            table = self._table
            codes = among(f"UPPER({table.text('concept_code')})", (name.partition(":")[2] for name in wanted))
            columns = f"{table.sql(whole('concept_id'))}, {table.text('vocabulary_id')}, {table.text('concept_code')}"
            found = self._engine.rows(f"SELECT {columns} FROM {table.source} WHERE {codes}")
            ids |= {key for key, system, code in found if reference(f"{system}:{code}") in wanted}
        table = open_vocabulary(self._engine, source, ["ancestor_concept_id", "descendant_concept_id"])
        above, below = (table.sql(whole(f"{end}_concept_id")) for end in ("ancestor", "descendant"))
        found = self._engine.rows(f"SELECT DISTINCT {below} FROM {table.source} WHERE {among(above, ids)}")
        return {f"omop:{row[0]}" for row in found}


def open_vocabulary(engine: Engine, source: Source, columns: list[str]) -> Table:
    """Athena's files are tab-separated, and their quotes are text."""
    return Table(engine, source, columns, tabs_unquoted=True)


def _clinical(catalog: Catalog, vocabulary: _Vocabulary, table: str) -> list[Mapped[Events]]:
    """ICD where the source used it; else the standard concept; else, for unmapped rows, the source's own text."""
    kind, prefix, stem = _DOMAINS[table]
    standard, written = _link(f"{prefix}_concept_id"), f"{{{prefix}_source_value}}"
    billed = f"COALESCE({whole(f'{prefix}_type_concept_id')} = '{_BILLING_RECORD}', FALSE)"
    choices = [("{source_system} LIKE 'ICD%'", "{source_system}", "{source_code}")]
    if kind == "diagnosis":
        choices.append((f"{billed} AND {{source_code}} IS NULL AND {written} IS NOT NULL", "'icd'", written))
    choices += [
        ("{standard_code} IS NOT NULL", "{standard_system}", "{standard_code}"),
        (f"{standard} IS NOT NULL", "'omop'", standard),
    ]
    derived = {
        "person": whole("person_id"),
        "visit": _link("visit_occurrence_id"),
        "moment": _when(stem),
        "coding": "CASE " + " ".join(f"WHEN {test} THEN {system}" for test, system, _ in choices) + " END",
        "coded": "CASE " + " ".join(f"WHEN {test} THEN {code}" for test, _, code in choices) + f" ELSE {written} END",
        "title": f"COALESCE({{standard_name}}, {{source_name}}, {written if kind == 'medication' else 'NULL'})",
        "others": (
            f"CONCAT_WS(' ', 'omop:' || {standard}, REPLACE({{standard_system}} || ':' || {{standard_code}}, ' ', ''))"
        ),
    }
    settings: dict[str, Any] = {
        "kind": kind,
        "subject": "person",
        "episode": "visit",
        "time": "moment",
        "code": "coded",
    }
    settings |= {"system": {"column": "coding"}, "name": "title"}
    lookups = [
        vocabulary.lookup(f"{prefix}_concept_id", "standard"),
        vocabulary.lookup(f"{prefix}_source_concept_id", "source"),
    ]
    if kind == "diagnosis":
        derived["place"] = f"CASE WHEN {whole('condition_status_concept_id')} IN {_PRIMARY} THEN 1 END"
        settings["rank"] = "place"
    if kind in ("measurement", "observation"):
        lookups += [vocabulary.lookup("value_as_concept_id", "level"), vocabulary.lookup("unit_concept_id", "unit")]
        level = f"COALESCE({{level_name}}, 'concept ' || {_link('value_as_concept_id')}, {{value_as_string}})"
        derived["result"] = f"COALESCE({{value_as_number}}, {level}, {{value_source_value}})"
        derived["units"] = f"COALESCE({{unit_code}}, {{unit_source_value}}, {_link('unit_concept_id')})"
        settings |= {"value": "result", "unit": "units"}
    return catalog.events(table, settings, lookups=lookups, derived=derived, aliases="others", billing=billed)


def _notes(catalog: Catalog, vocabulary: _Vocabulary) -> list[Mapped[Events]]:
    note = {"person": whole("person_id"), "visit": _link("visit_occurrence_id"), "moment": _when("note")}
    links = {"subject": "person", "episode": "visit", "time": "moment"}
    tagged = {"kind": "note_concept", "code": "coded", "system": "omop", "name": "found_name", "negated": "absent"}
    return [
        *catalog.events("note", links | {"kind": "note", "text": "note_text"}, derived=note),
        *catalog.events(
            "note_nlp",
            links | tagged,
            lookups=[
                Lookup(catalog.source("note"), whole("note_id"), whole("note_id"), note),
                vocabulary.lookup("note_nlp_concept_id", "found"),
            ],
            derived={
                "coded": _link("note_nlp_concept_id"),
                "absent": "CASE WHEN LOWER({term_exists}) IN ('n', 'no', 'f', 'false', '0') THEN 1 END",
            },
        ),
    ]


def plan(catalog: Catalog, engine: Engine) -> Plan:
    vocabulary, person = _Vocabulary(catalog, engine), whole("person_id")
    periods = catalog.source("observation_period")
    born = f"CONCAT_WS('-', {whole('year_of_birth')}, {_link('month_of_birth')}, {_link('day_of_birth')})"
    subjects = Mapped(
        catalog.need(Subjects, "person", id="person", birth="born", death="died", attributes=["sex", "race"]),
        lookups=[
            Lookup(catalog.source("death"), person, person, {"died": _when("death")}),
        ],
        derived={
            "person": person,
            "born": f"COALESCE(SUBSTR({{birth_datetime}}, 1, 10), {born})",
            "sex": f"COALESCE({_named('gender_concept_id', _SEXES)}, {{gender_source_value}})",
            "race": f"COALESCE({{race_source_value}}, 'concept ' || {_link('race_concept_id')})",
        },
    )
    columns = {"id": "visit", "subject": "person", "start": "began", "end": "ended", "type": "visit_type"}
    visits = catalog.find(Episodes, "visit_occurrence", attributes=["visit_type"], **columns)
    derived = {
        "visit": whole("visit_occurrence_id"),
        "person": person,
        "began": _when("visit_start"),
        "ended": _when("visit_end"),
        "visit_type": (
            f"COALESCE({_named('visit_concept_id', _VISITS)}, {{type_name}}, 'concept ' || {whole('visit_concept_id')})"
        ),
    }
    episodes = Mapped(visits, [vocabulary.lookup("visit_concept_id", "type")], derived) if visits else None
    events = [mapped for table in _DOMAINS for mapped in _clinical(catalog, vocabulary, table)]
    return Plan(
        subjects, episodes, events + _notes(catalog, vocabulary), descendants=vocabulary.descendants, periods=periods
    )
