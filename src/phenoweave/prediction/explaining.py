"""What drives predictions, found by taking things away; and the screen for features that give the label away."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from phenoweave.collection import Collection
from phenoweave.models import partitions
from phenoweave.prediction.metrics import MAIN, measured
from phenoweave.prediction.predictor import Predictor
from phenoweave.prediction.targets import Target
from phenoweave.stats import SMALLEST
from phenoweave.views.building import view_of

GIVES_AWAY = 0.95
_CANDIDATES = 60
_ROWS_EACH = 60
_SCREENED_ROWS = 50_000


class Association(NamedTuple):
    matrix: str
    column: int
    strength: float
    """AUROC against one class, or for a number the rank correlation put on the same scale."""
    suspect: bool


def _ranks(values: sp.csr_array) -> sp.csr_array:
    """Each cell's rank in its column, less the rank that the column's zeros share, so that it stays sparse."""
    columns = values.tocsc()
    for start, end in zip(columns.indptr, columns.indptr[1:]):
        cells, zeros = columns.data[start:end], values.shape[0] - (end - start)
        if len(cells):
            own = rankdata(cells) if cells.min() < cells.max() else (len(cells) + 1) / 2
            cells[:] = own + zeros * (cells > 0) - ((cells < 0).sum() + (zeros + 1) / 2)
    return columns.T


def associations(
    data: Collection, target: Target, labels: np.ndarray, subjects: np.ndarray, seed: int
) -> list[Association]:
    """How well each feature alone tells the label, strongest first. Only features of enough subjects are listed."""
    rows = np.flatnonzero(target.given(labels))
    rows = rows[partitions.sample(len(rows), _SCREENED_ROWS, seed)]
    rows = rows[np.sort(np.unique(subjects[rows], return_index=True)[1])]
    if target.task == "regression":
        wanted = rankdata(labels[rows, 0])[:, None]
    else:
        wanted = (labels[rows, None] == np.arange(len(target.classes)) if target.classified else labels[rows]).astype(
            float
        )
        wanted = wanted[:, np.minimum(wanted.sum(0), len(rows) - wanted.sum(0)) >= SMALLEST]
    found = []
    for name, matrix in data.touching(data.entity).items() if wanted.size else ():
        values = matrix.values[rows]
        common = np.flatnonzero(np.bincount(values.indices, minlength=values.shape[1]) >= SMALLEST)
        ranks = _ranks(values[:, common]).astype(float)
        together = np.abs(ranks @ (wanted - wanted.mean(0)))
        if target.task == "regression":
            spread = (ranks**2).sum(1) - ranks.sum(1) ** 2 / len(rows)
            strength = 0.5 + together[:, 0] / np.sqrt(np.maximum(spread * wanted.var() * len(rows), 1e-12)) / 2
            suspect = 2 * strength - 1 >= GIVES_AWAY
        else:
            cases = wanted.sum(0)
            strength = 0.5 + (together / (cases * (len(rows) - cases))).max(1)
            hits = (ranks != 0) @ wanted
            certain = (
                (hits >= GIVES_AWAY * np.diff(ranks.indptr)[:, None]) & (hits >= cases / 2) & (cases < 0.3 * len(rows))
            )
            suspect = (strength >= GIVES_AWAY) | (certain.any(1) & (target.task == "binary"))
        found += [Association(name, int(c), float(s), bool(flag)) for c, s, flag in zip(common, strength, suspect)]
    return sorted(found, key=lambda one: -one.strength)


def _without(data: Collection, cells: list[tuple[int, str, int]]) -> Collection:
    """A row for each (row, matrix, column): that row without that cell."""
    taken, changed = data.take([row for row, _, _ in cells]), {}
    for name, matrix in taken.items():
        if matrix.rows == data.entity:
            gone = np.array([column if own == name else -1 for _, own, column in cells])
            matrix = matrix.changed(values=matrix.values.copy())
            matrix.values.data[matrix.values.indices == np.repeat(gone, np.diff(matrix.values.indptr))] = 0
            matrix.values.eliminate_zeros()
        changed[name] = matrix
    return Collection(changed)


def effects(predictor: Predictor, data: Collection, cells: list[tuple[int, str, int]]) -> np.ndarray:
    """How much each cell adds to its row's chance of the positive or the predicted class, or to its value."""
    rows, index = np.unique([row for row, _, _ in cells], return_inverse=True)
    target = predictor.target
    before = target.chances(predictor.scores(data.take(rows)))[index]
    output = np.ones(len(cells), int) if target.task == "binary" else before.argmax(1)
    return (before - target.chances(predictor.scores(_without(data, cells))))[np.arange(len(cells)), output]


def by_feature(
    predictor: Predictor, data: Collection, candidates: list[Association], subjects: np.ndarray, seed: int
) -> list[dict[str, Any]]:
    """For the features most tied to the label: the mean effect among rows that have one, and its size over all rows."""
    cells, asked = [], []
    for name, column, _, _ in candidates[:_CANDIDATES]:
        values = data.matrices[name].values[:, [column]].tocoo()
        some = partitions.sample(values.nnz, _ROWS_EACH, seed)
        if len(np.unique(subjects[values.row[some]])) >= SMALLEST:
            numeric = data.matrices[name].kind == "numbers"
            asked.append(
                (name, column, values.nnz / len(data), np.sign(values.data[some]) if numeric else np.ones(len(some)))
            )
            cells += [(int(row), name, column) for row in values.row[some]]
    if not cells:
        return []
    changes = np.split(effects(predictor, data, cells), np.cumsum([len(signs) for *_, signs in asked]))
    found = [
        {
            "matrix": name,
            "column": column,
            "effect": float((own * signs).mean()),
            "importance": float(np.abs(own).mean() * share),
        }
        for (name, column, share, signs), own in zip(asked, changes)
    ]
    return sorted(found, key=lambda one: -one["importance"])[:20]  # type: ignore[operator]


def by_view(predictor: Predictor, data: Collection, labels: np.ndarray, seed: int) -> Iterator[tuple[str, float]]:
    """How far the main measure falls when one view is shuffled among the rows."""
    rows = partitions.sample(len(labels), 5_000, seed)
    data, labels, target = data.take(rows), labels[rows], predictor.target
    shuffled = data.take(np.random.default_rng(seed).permutation(len(rows)))

    def main(collection: Collection) -> float:
        return measured(target, labels, predictor.scores(collection))[MAIN[target.task]]

    whole = main(data)
    for view in dict.fromkeys(map(view_of, data.matrices)):
        yield (
            view,
            whole
            - main(
                Collection(
                    {name: (shuffled if view_of(name) == view else data).matrices[name] for name in data.matrices}
                )
            ),
        )
