"""Reads what a study needs and builds the `cohort` table: a row for each episode, numbered `line` in order of id."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from phenoweave import readers, spec
from phenoweave.cohort import labels, requirements, splits
from phenoweave.cohort.concepts import Concepts, Matcher
from phenoweave.cohort.entry import enter
from phenoweave.cohort.requirements import PEOPLE, cell
from phenoweave.cohort.selection import Step
from phenoweave.engines import Engine
from phenoweave.engines.sql import select
from phenoweave.readers.records import Records, Term, Terms

_PUBLIC = {
    "episode_id": "c.episode_id",
    "subject_id": "c.subject_id",
    "group": "c.grp",
    "start": "c.opens",
    "end": "c.closes",
    "split": "c.split",
    "met": "c.met",
}


@dataclass
class Cohort:
    study: spec.Study
    records: Records
    concepts: Concepts
    attrition: list[Step]
    fingerprint: str

    @property
    def size(self) -> int:
        return self.attrition[-1].episodes

    def fetch(self, **columns: str) -> pa.Table:
        """SQL over the cohort `c`, its subjects `s` and its recorded episodes `p`, in the order of the rows."""
        query = f"SELECT {select({f'v{i}': sql for i, sql in enumerate(columns.values())})} FROM cohort c"
        query += "" if all(re.fullmatch(r"c\.\w+", sql) for sql in columns.values()) else f" {PEOPLE}"
        return self.records.engine.fetch(f"{query} ORDER BY c.line").rename_columns(list(columns))

    def column(self, name: str) -> pa.ChunkedArray:
        return self.fetch(value=cell(self.records.columns[name]))["value"]

    def table(self) -> pa.Table:
        """The columns of `cohort.parquet`."""
        found = self.fetch(**_PUBLIC)
        types = [pa.timestamp("us") if column.type == pa.int64() else pa.string() for column in found.columns]
        return pa.Table.from_arrays(
            [
                pa.chunked_array([chunk.view(kind) for chunk in column.chunks], kind)
                for column, kind in zip(found.columns, types)
            ],
            list(_PUBLIC),
        )


def label_columns(study: spec.Study) -> list[str]:
    """The columns of the data that hold the label. A MEDS label file brings its own."""
    names, source = study.predict.label.column if study.predict else [], study.cohort.source
    return [name for name in names if not (source and source.format == "meds" and name.endswith("_value"))]


def reserved(study: spec.Study) -> list[str]:
    """The columns that hold labels or the split. They are never features."""
    reference = study.subtypes.reference.column if study.subtypes and study.subtypes.reference else []
    return [*label_columns(study), *reference, *study.split.columns]


def _concept_terms(study: spec.Study) -> Callable[[Term, Terms], bool] | None:
    """Where nothing but its concepts decides the cohort, a test for the only terms that need reading."""
    parts = [part for concept in study.concepts.values() for part in concept]
    cohort = study.cohort
    if study.predict or (study.subtypes and study.subtypes.reference) or not (cohort.groups and cohort.window):
        return None
    if any(need.prior_observation for need in cohort.require) or any(part.descendants for part in parts):
        return None
    matchers = [Matcher(part) for part in parts]
    return lambda term, terms: any(matcher(term, terms) for matcher in matchers)


def assemble(study: spec.Study, engine: Engine, *, trained_on: str | None = None, rows_only: bool = False) -> Cohort:
    """`rows_only` says that no features will follow.

    `trained_on` is the fingerprint of a saved model's records. Any others are new patients to score: they need have
    no label, and are neither split nor sampled.
    """
    settings, predict = study.cohort, study.predict
    matched = [name for name in (settings.match.by if settings.match else []) if name not in ("age", "year")]
    named = [*reserved(study), *(predict.subgroups if predict else [])]
    records = readers.read(
        study.data,
        engine,
        columns=matched + ([] if trained_on else named),
        optional=named,
        whole_records=not (settings.groups or settings.source),
        only=_concept_terms(study) if rows_only else None,
    )
    fingerprint = "" if rows_only else records.fingerprint()
    scoring = trained_on not in (None, fingerprint)
    concepts = Concepts(study.concepts, records)
    selection = enter(settings, records, concepts)
    requirements.describe(selection, records, timed=bool(predict and predict.at not in (None, "end")))
    for need in settings.require:
        requirements.require(need, selection, concepts)
    if settings.episodes == "first" and selection.steps[-1].episodes > selection.steps[-1].subjects:
        selection.keep_ranked(
            "subject", "opens NULLS LAST, episode_id", "1", "Not the subject's first qualifying episode"
        )

    labels.set_cutoff(predict, selection)
    if (predict and predict.label.within) or (study.subtypes and not rows_only):
        labels.follow_up(selection, records, predict.follow_up if predict else "extract")
    labels.set_label(study, selection, concepts, scoring)
    if study.subtypes and study.subtypes.reference and (grouping := study.subtypes.reference.primary_diagnosis):
        labels.primary_diagnosis(grouping, selection, records, "reference", not scoring)

    splitting = study.split.column if scoring else predict or study.split != spec.Split()
    if splitting and all(name in records.columns for name in study.split.columns):
        splits.assign(study.split, study.seed, selection, records)
    else:
        selection.add(split="'test'" if scoring else "'train'")
    if (settings.balance or settings.match) and not scoring:
        splits.balance(settings, study.seed, selection, records, only_training=bool(predict))
    line = "episode_id" if rows_only else "CAST(ROW_NUMBER() OVER (ORDER BY episode_id) - 1 AS INT)"
    engine.step("cohort", f"SELECT {line} AS line, * FROM {selection.name}", keep=not rows_only)
    return Cohort(study, records, concepts, selection.steps, fingerprint)
