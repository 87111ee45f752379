"""What each episode may see. This is the one place that decides it, for events, notes and outside vectors alike."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from phenoweave.clock import ALWAYS, span
from phenoweave.cohort import Cohort
from phenoweave.collection import Matrix, placing
from phenoweave.spilling import Growing, assembled
from phenoweave.stats import SMALLEST

PATIENT = "patient"
_CHUNK = 50_000
_SAMPLE = 50_000


@dataclass
class Built:
    """One view's matrices, and the `state` that makes the same columns for new patients."""

    state: dict[str, Any]
    matrices: dict[str, Matrix] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    """The columns of each matrix, in words."""
    uses: dict[str, int] = field(default_factory=dict)
    """How many events had a column of their own, counted through an ancestor, or had neither."""

    def add(
        self, name: str, values: sp.csr_array, ids: list[str], labels: list[str], kind: Any, rows: str = PATIENT
    ) -> None:
        if len(ids):
            self.matrices[name] = Matrix(values, rows, name, column_ids=ids, kind=kind).changed(scaled=True)
            self.labels[name] = list(labels)


class Scene:
    def __init__(self, cohort: Cohort) -> None:
        self.cohort, self.study, self.records = cohort, cohort.study, cohort.records
        self.engine, self.size = cohort.records.engine, cohort.size
        rows = cohort.fetch(subject="c.subject", train="c.split = 'train'")
        self._keys = rows["subject"].to_numpy()
        self.subjects = np.unique(self._keys, return_inverse=True)[1]
        self.train: np.ndarray = rows["train"].to_numpy().copy()
        self.terms = list(self.records.terms.keys)
        self.spoken: dict[str, str] = {}
        """The words that notes use for each code that was found in them."""
        label = self.study.predict.label if self.study.predict else None
        self._reference = self.study.subtypes and self.study.subtypes.reference
        self._primary = any(one and one.primary_diagnosis for one in (label, self._reference))
        groups = self.study.cohort.groups.values() if label and label.group else ()
        self.defining = [part for group in groups for part in self.study.concepts[group.concept]]
        """The parts of the concepts that define a group which is being predicted."""

    def seen(self, table: str, window: str | None) -> str:
        """The FROM and WHERE that pair each episode `c` with the rows `e` of a table that it may see."""
        linked = "COALESCE(e.episode = c.episode, FALSE)"
        comparable = "FALSE" if self.records.dating == "relative" else "c.began IS NOT NULL"
        whole = "(c.episode IS NULL AND c.began IS NULL)"
        in_time = "e.known <= c.cutoff" if self.study.predict else f"(e.known <= c.cutoff OR {linked})"
        visible = f"""CASE WHEN e.known IS NULL THEN c.sees_end AND ({linked} OR e.episode IS NULL OR {whole})
                      ELSE {in_time} AND ({linked} OR e.episode IS NULL OR {whole} OR {comparable}) END"""
        during = f"COALESCE(e.happened >= c.began OR e.happened = {ALWAYS}, TRUE)"
        own = f"({linked} OR ((e.episode IS NULL OR c.episode IS NULL) AND {during}))"
        limits = {None: "TRUE", "all": "TRUE", "episode": own, "before": f"NOT {own}"}
        inside = limits.get(window) or f"COALESCE(e.happened >= c.cutoff - {span(str(window))}, {own})"
        return f"cohort c JOIN {table} e ON e.subject = c.subject WHERE {visible} AND {inside}"

    @cached_property
    def hidden(self) -> set[int]:
        """Terms that would give the label away."""
        keys = {key for part in self.defining for key in self.cohort.concepts.terms(part)}
        return keys | set(self.records.terms.where(lambda term: self._primary and term.kind == "billing_group"))

    @property
    def kinds(self) -> list[str]:
        return sorted({term.kind for key, term in enumerate(self.terms) if key not in self.hidden})

    def events(self, keys: list[int], window: str | None) -> str:
        wanted = self.engine.lookup([(key,) for key in keys if key not in self.hidden], term="INT")
        found = self.seen(f"(SELECT * FROM events WHERE term IN (SELECT term FROM {wanted}))", window)
        if self._primary:
            found += " AND NOT EXISTS (SELECT 1 FROM primaries p WHERE p.episode_id = c.episode_id AND p.term = e.term)"
        return found

    def matrix(self, query: str, width: int) -> sp.csr_array:
        """From a query for distinct cells: line, column and value."""
        counts, columns, values = np.zeros(self.size, np.int64), Growing(np.int32), Growing(np.float32)
        for batch in self.engine.stream(f"{query} ORDER BY 1, 2"):
            line, column, value = (cells.to_numpy(zero_copy_only=False) for cells in batch.columns)
            if len(line):
                counts[line[0] : line[-1] + 1] += np.bincount(line - line[0])
            columns.append(column)
            values.append(value)
        return assembled(values, columns, counts, width)

    @cached_property
    def sampled(self) -> np.ndarray:
        """The rows from which words and scales are learned: those of the training subjects, or of 50,000 of them."""
        keys = np.unique(self._keys[self.train])
        return self.train & np.isin(self._keys, np.random.default_rng(0).permutation(keys)[:_SAMPLE])

    @cached_property
    def in_sample(self) -> str:
        """The same, as SQL on the cohort `c`."""
        if self.sampled.sum() == self.train.sum():
            return "c.split = 'train'"
        keys = self.engine.lookup(np.unique(self._keys[self.sampled])[:, None].tolist(), subject="INT")
        return f"c.split = 'train' AND c.subject IN (SELECT subject FROM {keys})"

    def _subject_chunks(self) -> Iterator[sp.csr_array]:
        rows = placing(np.where(self.train, self.subjects, -1), self.subjects.max() + 1).T.tocsr()
        return (rows[first : first + _CHUNK] for first in range(0, rows.shape[0], _CHUNK))

    def training_subjects(self, values: sp.csr_array, rolled_up: sp.csr_array | None = None) -> np.ndarray:
        """How many training subjects have each column of a non-negative matrix, or of its product with another."""
        counts = np.zeros((values if rolled_up is None else rolled_up).shape[1], np.int64)
        for subjects in self._subject_chunks():
            present = subjects @ values
            counts += np.bincount(
                (present if rolled_up is None else present @ rolled_up).indices, minlength=len(counts)
            )
        return counts

    def common(self, values: sp.csr_array) -> np.ndarray:
        """The columns that enough training subjects have for them to be named outside `private/`."""
        return np.flatnonzero(self.training_subjects(abs(values)) >= SMALLEST)
