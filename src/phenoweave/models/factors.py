"""Least-squares factors of one entity, given those of the entities that its matrices relate it to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.sparse as sp

from phenoweave.collection import Collection, Matrix


@dataclass
class Side:
    """A matrix with the entity on its rows. Zeros count as observed."""

    values: sp.csr_array
    missing: sp.csr_array | None
    rows: np.ndarray | None
    """Which rows have this matrix, if not all."""
    columns: np.ndarray | None
    """Which columns do."""
    _last: tuple[np.ndarray, np.ndarray] | None = None

    def times(self, factors: np.ndarray) -> np.ndarray:
        """The last product is kept, since a sweep's error and the next sweep's first step need the same one."""
        if self._last is None or self._last[0] is not factors:
            self._last = factors, self.values @ factors
        return self._last[1]

    @classmethod
    def of(cls, values: sp.csr_array, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> "Side":
        gaps = np.isnan(values.data)
        if not gaps.any():
            return cls(values, None, rows, columns)
        values, missing = values.copy(), values.copy()
        values.data[gaps], missing.data = 0, gaps.astype(np.float32)
        missing.eliminate_zeros()
        return cls(values, missing, rows, columns)

    @classmethod
    def facing(cls, matrix: Matrix, entity: str) -> "Side":
        return cls.of(matrix.values, matrix.present) if matrix.rows == entity else cls.turned(matrix)

    @classmethod
    def turned(cls, matrix: Matrix) -> "Side":
        return cls.of(matrix.values.T.tocsr(), None, matrix.present)


def solve(sides: Sequence[Side], others: Sequence[np.ndarray], ridge: float) -> np.ndarray:
    """The factors that minimise the squared error plus `ridge` times their squared size."""
    others = [v if side.columns is None else v * side.columns[:, None] for side, v in zip(sides, others)]
    pulls = reduce(np.add, (side.times(other) for side, other in zip(sides, others)))
    grams = [(other.T @ other).astype(float) for other in others]
    base = max(ridge, 1e-6) * np.eye(pulls.shape[1])
    factors = pulls @ np.linalg.inv(base + sum(grams)).astype(np.float32)

    if any(side.rows is not None or side.missing is not None for side in sides):
        has = np.column_stack([np.ones(len(pulls), bool) if side.rows is None else side.rows for side in sides])
        gappy = (
            sum(np.diff(side.missing.indptr) if side.missing is not None else np.zeros(len(pulls)) for side in sides)
            > 0
        )
        patterns, pattern = np.unique(has, axis=0, return_inverse=True)
        for i, views in enumerate(patterns):
            gram = base + sum(g for g, present in zip(grams, views) if present)
            factors[pattern == i] = pulls[pattern == i] @ np.linalg.inv(gram)
            for row in np.flatnonzero((pattern == i) & gappy):
                gaps = [(s.missing, v) for s, v in zip(sides, others) if s.missing is not None]
                unseen = np.vstack([v[m.indices[m.indptr[row] : m.indptr[row + 1]]] for m, v in gaps]).astype(float)
                factors[row] = np.linalg.solve(gram - unseen.T @ unseen, pulls[row])
    return factors


def error(side: Side, rows: np.ndarray, columns: np.ndarray) -> float:
    """The squared error over all observed cells, from the non-zero ones."""
    rows = rows if side.rows is None else rows * side.rows[:, None]
    total = np.square(side.values.data, dtype=float).sum() - 2 * np.einsum("ij,ij->i", side.times(columns), rows).sum(
        dtype=float
    )
    total += ((rows.T @ rows).astype(float) * (columns.T @ columns)).sum()
    if side.missing is not None:
        i, j = side.missing.nonzero()
        total -= np.square(np.einsum("ij,ij->i", rows[i], columns[j]), dtype=float).sum()
    return float(total)


def balanced(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The smallest pair of factors with the same product. Sweeps alone take very long to find it."""
    grams = ((f.T @ f).astype(float) for f in (rows, columns))
    left, right = (np.linalg.cholesky(gram + 1e-6 * (1 + gram.trace()) * np.eye(len(gram))) for gram in grams)
    u, sizes, v = np.linalg.svd(left.T @ right)
    turns = (np.linalg.solve(root.T, basis) * np.sqrt(sizes) for root, basis in ((left, u), (right, v.T)))
    first, second = (factor @ turn.astype(np.float32) for factor, turn in zip((rows, columns), turns))
    return first, second


def outwards(data: Collection, known: Mapping[str, np.ndarray], ridge: float = 1.0) -> dict[str, np.ndarray]:
    """Factors for every entity that can be reached from the known ones, nearest first."""
    factors = dict(known)
    while True:
        reached = {}
        for entity in (name for name in data.sizes if name not in factors):
            matrices = [
                m for _, m in data.items() if entity in (m.rows, m.columns) and {m.rows, m.columns} & set(factors)
            ]
            if matrices:
                others = [factors[m.columns if m.rows == entity else m.rows] for m in matrices]
                reached[entity] = solve([Side.facing(m, entity) for m in matrices], others, ridge)
        if not reached:
            return factors
        factors |= reached
