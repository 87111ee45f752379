"""Whether the data hold more structure than shuffled data with the same amounts of care and code frequencies."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp

from phenoweave.collection import Collection
from phenoweave.models import partitions

SHUFFLES = 19
MARGIN = 1.1
"""The data must beat every shuffle, and their mean by this factor, since no shuffle is a perfect model of chance."""
_MOST_CODES = 400
_SWAP_ROUNDS = 12


def _from_cells(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array((values.astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))), shape)


def swapped(values: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    """Patients trade codes, so that each keeps its number of distinct codes and each code its number of patients."""
    rows, columns = (np.array(side, np.int64) for side in values.tocoo().coords)
    taken = np.zeros(values.shape, bool)
    taken[rows, columns] = True
    for _ in range(_SWAP_ROUNDS):
        a, b = rng.permutation(len(rows))[: len(rows) // 2 * 2].reshape(2, -1)
        free = ~(taken[rows[a], columns[b]] | taken[rows[b], columns[a]])
        a, b = a[free], b[free]
        _, place, claims = np.unique(
            np.append(rows[a], rows[b]) * values.shape[1] + np.append(columns[b], columns[a]),
            return_inverse=True,
            return_counts=True,
        )
        alone = (claims[place] == 1).reshape(2, -1).all(0)
        moving, to = np.append(a[alone], b[alone]), np.append(b[alone], a[alone])
        taken[rows[moving], columns[moving]] = False
        rows[moving] = rows[to]
        taken[rows[moving], columns[moving]] = True
    return _from_cells(rows, columns, values.data, values.shape)


def dealt(values: sp.csr_array, rng: np.random.Generator) -> sp.csr_array:
    """Single events are dealt out again, so that each patient keeps its number of events and each code its number."""
    rows, columns = (
        np.repeat(side, np.clip(np.rint(values.data), 1, 20).astype(int)) for side in values.tocoo().coords
    )
    return _from_cells(rows, rng.permutation(columns), np.ones(len(rows)), values.shape)


def _association(matrices: list[sp.csr_array]) -> float:
    """The leading eigenvalue of a correspondence analysis, which looks past both margins."""
    present = sp.csr_array(sp.hstack(matrices, format="csr") > 0, dtype=float)
    scaled = sp.diags_array(np.maximum(present.sum(1), 1) ** -0.5) @ present
    frequency = np.maximum(present.sum(0), 1)
    # A floor under the frequencies keeps two rare codes in one patient from passing for structure.
    weight = (frequency + 0.01 * present.shape[0]) ** -0.5
    gram = (scaled.T @ scaled).toarray() - np.outer(frequency, frequency) / frequency.sum()
    return float(np.linalg.eigvalsh(gram * weight * weight[:, None])[-1])


def _ratio(real: float, chance: Callable[[], float]) -> float:
    """Against the mean of the shuffles; at most 1 unless the data beat every one."""
    found = [chance() for _ in range(SHUFFLES)]
    return min(real / max(float(np.mean(found)), 1e-12), np.inf if real > max(found) else 1.0)


def _tightness(points: np.ndarray) -> float:
    return float(
        np.prod(
            [
                points.var(0).sum() * len(points) / max(partitions.kmeans(points, k, 0, n_init=2).inertia_, 1e-9)
                for k in (2, 4)
            ]
        )
    )


def _ratios(data: Collection, rng: np.random.Generator) -> Iterator[float]:
    matrices = list(data.touching(data.entity).values())
    coded = [matrix.values for matrix in matrices if matrix.kind != "numbers"]
    coded = [
        values[
            :,
            np.argsort(-np.bincount(values.indices, minlength=values.shape[1]), kind="stable")[
                : _MOST_CODES // len(coded)
            ],
        ]
        for values in coded
    ]
    if sum(values.shape[1] for values in coded) > 2 and any(values.nnz for values in coded):
        real = _association(coded)

        def after(shuffle: Callable[[sp.csr_array, np.random.Generator], sp.csr_array]) -> float:
            return _association([shuffle(values, rng) for values in coded])

        yield min(_ratio(real, partial(after, shuffle)) for shuffle in (swapped, dealt))
    if numbers := [matrix.values[:2000].toarray() for matrix in matrices if matrix.kind == "numbers"]:
        # Numbers are held against one Gaussian cloud of the same shape, since correlation alone makes no subtypes.
        left, sizes, _ = np.linalg.svd((joined := np.hstack(numbers)) - joined.mean(0), full_matrices=False)
        points = left[:, :5] * sizes[:5]
        yield _ratio(_tightness(points), lambda: _tightness(rng.normal(size=points.shape) * points.std(0)))


def structure_ratio(data: Collection, seed: int) -> float:
    """How many times stronger the data's leading pattern is than that of shuffled data. Pass a sample of rows."""
    return max(_ratios(data, np.random.default_rng(seed)), default=1.0) if len(data) >= 20 else 1.0


def shuffled(data: Collection, seed: int) -> Collection:
    rng, changed = np.random.default_rng(seed), {}
    for name, matrix in data.items():
        if matrix.rows == data.entity:
            values = (
                sp.csr_array(rng.permuted(matrix.values.toarray(), axis=0))
                if matrix.kind == "numbers"
                else swapped(matrix.values, rng)
            )
            matrix = matrix.changed(values=values)
        changed[name] = matrix
    return Collection(changed)
