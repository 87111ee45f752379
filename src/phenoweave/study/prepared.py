"""Everything that the later stages need from the records, so that they can run with the engine closed."""

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from phenoweave import spec, storage
from phenoweave.clock import DAY
from phenoweave.cohort import Cohort, assemble
from phenoweave.cohort.building import label_columns
from phenoweave.cohort.labels import DIED
from phenoweave.collection import Matrix
from phenoweave.engines import Engine
from phenoweave.engines.sql import literal
from phenoweave.errors import TooLittleData
from phenoweave.prediction.targets import Target, check_learnable, infer_target
from phenoweave.study.quality import quality
from phenoweave.subtypes.features import clustering_views
from phenoweave.views.attributes import Attribute, attributes_of
from phenoweave.views.building import Views, build_views
from phenoweave.views.scene import Scene
from phenoweave.views.traits import Traits, traits_of

PUBLIC = ["episode_id", "subject_id", "group", "start", "end", "split", "met"]


def _outcomes(cohort: Cohort) -> dict[str, str]:
    """SQL for what happened after the features' window, and in the episode unless a prediction time cuts it short."""
    records, day, found = cohort.records, literal(float(DAY)), {}
    if "died" in records.present or {"death", "ended"} <= records.present:
        found["died_in_episode"] = f"CASE WHEN c.episode IS NOT NULL THEN CAST({DIED} AS INT) END"
    if {"began", "ended"} <= records.present and not cohort.study.cohort.window:
        found["days_in_episode"] = f"(c.ended - c.began) / {day}"
    # A whole record's window ends with its last event, which is no fair start for follow-up.
    if "death" in records.present and records.dating != "relative":
        end = "COALESCE(c.death, c.followed)"
        starts = "TRUE" if cohort.study.predict and cohort.study.predict.at else "c.ended IS NOT NULL"
        found["days_followed"] = f"CASE WHEN {starts} AND {end} > c.cutoff THEN ({end} - c.cutoff) / {day} END"
        found["died_later"] = "CAST(c.death IS NOT NULL AS INT)"
    return found


def _rows(cohort: Cohort) -> pa.Table:
    study, records, table = cohort.study, cohort.records, cohort.table()
    columns: dict[str, Any] = {}
    if study.predict:
        names = label_columns(study)
        given = [
            cohort.column(name) if name in records.columns else pa.nulls(len(table), pa.string()) for name in names
        ]
        columns |= {f"label{i}": cells for i, cells in enumerate(given or [cohort.fetch(label="c.label")["label"]])}
    if study.subtypes:
        if (reference := study.subtypes.reference) and reference.primary_diagnosis:
            columns["reference"] = cohort.fetch(reference="c.reference")["reference"]
        elif reference and reference.column[0] in records.columns:
            columns["reference"] = cohort.column(reference.column[0])
        if outcomes := _outcomes(cohort):
            columns |= dict(zip(outcomes, cohort.fetch(**outcomes).columns))
    return pa.table(dict(zip(table.column_names, table.columns)) | columns)


@dataclass
class Prepared:
    rows: pa.Table
    """The cohort's public columns, the labels as written, and outcomes."""
    subjects: np.ndarray
    views: Views
    attributes: dict[str, Attribute]
    traits: list[Traits]
    quality: dict[str, Any]
    files: dict[str, str]
    """The hash of each file that was read."""
    separator: str | None
    """That of the labels' file."""

    @classmethod
    def build(
        cls,
        study: spec.Study,
        engine: Engine,
        frozen: dict[str, Any] | None = None,
        trained_on: str | None = None,
        hashed: bool = True,
    ) -> Self:
        cohort = assemble(study, engine, trained_on=trained_on)
        scene, records = Scene(cohort), cohort.records
        views = build_views(scene, frozen)
        others = [
            *(path for graph in study.graphs for path in (graph.file, graph.nodes, graph.map)),
            *study.groupings.values(),
        ]
        others += [view.file for view in study.views.values()] + [study.cohort.source and study.cohort.source.file]
        others += [study.dictionary.file, study.dictionary.types] if study.dictionary else []
        labelled = [records.columns[name].spelling for name in label_columns(study) if name in records.columns]
        return cls(
            _rows(cohort),
            scene.subjects,
            views,
            attributes_of(cohort, study.predict.subgroups if study.predict else None),
            traits_of(scene, views) if study.subtypes else [],
            quality(scene),
            hashes([path for path in (*records.files, *others) if hashed and isinstance(path, Path)]),
            (";" if labelled[0].decimal == "comma" else labelled[0].separator) if labelled else None,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def having(self, column: str, *values: str) -> np.ndarray:
        return pc.is_in(self.rows[column], pa.array(values, pa.string())).to_numpy()

    @property
    def labels(self) -> list[pa.ChunkedArray]:
        return [self.rows[name] for name in self.rows.column_names if name.startswith("label")]

    def target(self, settings: spec.Predict) -> tuple[Target, np.ndarray]:
        """The task and every row's label, or an error if they cannot be learned."""
        fitting = ~self.having("split", "test")
        target = infer_target(settings, self.labels, fitting, self.separator)
        labels = target.encode(self.labels)
        check_learnable(target, labels[fitting], self.subjects[fitting])
        return target, labels

    def check(self, study: spec.Study) -> Target | None:
        """Raises for the mistakes that can be told before any training."""
        target = self.target(study.predict)[0] if study.predict else None
        fitted = self.having("split", "train").sum() if study.predict or not study.subtypes else len(self)
        if fitted < 2:
            raise TooLittleData("Fewer than two episodes are there to train on. Check the cohort's rules and `split`.")
        if not self.views.matrices:
            raise TooLittleData(
                "There are no features: nothing that is known by the prediction time is shared by enough training "
                "subjects. Check the events' times, `predict.at` and the attributes."
            )
        if study.subtypes:
            clustering_views(study.subtypes, self.views)
            if study.subtypes.k != "auto" and study.subtypes.k > fitted:
                raise TooLittleData(
                    f"subtypes.k is {study.subtypes.k}, but there are only {fitted} episodes to fit. Lower it."
                )
        return target

    @cached_property
    def digest(self) -> str:
        """Of all that a model is fitted on."""
        found = hashlib.sha256(self.subjects.tobytes())
        for name, matrix in self.views.matrices.items():
            found.update(repr([name, matrix.named_columns, self.views.specs.get(name)]).encode())
            for array in (matrix.values.data, matrix.values.indices, matrix.values.indptr):
                found.update(array.data)
        for name in self.rows.column_names:
            if name.startswith(("split", "group", "reference", "label")):
                encoded = self.rows[name].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
                found.update(repr(encoded.dictionary.to_pylist()).encode() + encoded.indices.to_numpy().tobytes())
        return found.hexdigest()

    def save(self, folder: Path) -> None:
        with storage.replacing(folder / "rows.parquet") as scratch:
            pq.write_table(self.rows, scratch)
        views = vars(self.views) | {
            "specs": {name: view.model_dump(mode="json") for name, view in self.views.specs.items()},
            "matrices": {name: vars(matrix) for name, matrix in self.views.matrices.items()},
        }
        state = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "rows"} | {
            "views": views
        }
        state |= {
            "attributes": {name: vars(own) for name, own in self.attributes.items()},
            "traits": list(map(vars, self.traits)),
        }
        storage.save(folder, "stage", state, mapped=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Large matrices stay on disk."""
        state = storage.load(folder, "stage")
        views, blank = state["views"], Matrix(np.zeros((0, 0)), "", "")
        views["specs"] = {name: spec.View(**view) for name, view in views["specs"].items()}
        views["matrices"] = {name: blank.changed(**matrix) for name, matrix in views["matrices"].items()}
        state |= {"attributes": {name: Attribute(**own) for name, own in state["attributes"].items()}}
        state |= {"views": Views(**views), "traits": [Traits(**own) for own in state["traits"]]}
        return cls(pq.ParquetFile(folder / "rows.parquet").read(), **state)


def hashes(paths: list[Path]) -> dict[str, str]:
    files = {file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()}
    return {str(file): storage.file_digest(file) for file in sorted(files)}
