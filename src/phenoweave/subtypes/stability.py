"""How well clusters in an embedding come back when the patients are resampled."""

from itertools import combinations

import numpy as np

from phenoweave.models import partitions

MOST_SUBTYPES = 12
_RESAMPLES = 8
_CLOSE = 0.04


def _resampled(points: np.ndarray, k: int, seed: int) -> list[np.ndarray]:
    """Every point's label under k-means fitted to each of several bootstrap samples."""
    rng = np.random.default_rng([seed, k])
    samples = (points[rng.integers(len(points), size=min(len(points), 3000))] for _ in range(_RESAMPLES))
    return [
        partitions.kmeans(sample, k, seed + i, n_init=3, tol=1e-3).predict(points) for i, sample in enumerate(samples)
    ]


def _overlap(one: np.ndarray, other: np.ndarray, k: int) -> np.ndarray:
    """For each cluster of one labelling, its best Jaccard index with a cluster of the other."""
    shared = np.bincount(one * k + other, minlength=k * k).reshape(k, k)
    return (shared / np.maximum(shared.sum(1)[:, None] + shared.sum(0) - shared, 1)).max(1)


def stability(points: np.ndarray, k: int, seed: int) -> float:
    return float(np.mean([_overlap(a, b, k).mean() for a, b in combinations(_resampled(points, k, seed), 2)]))


def each_stability(points: np.ndarray, labels: np.ndarray, k: int, seed: int) -> list[float]:
    return np.mean([_overlap(labels, other, k) for other in _resampled(points, k, seed)], 0).tolist()


def choose_k(curve: dict[int, tuple[float, float]]) -> int:
    """Of the k that beat shuffled data, the largest that is about as stable as the best."""
    better = {k: real for k, (real, chance) in curve.items() if real > chance} or {
        k: real for k, (real, _) in curve.items()
    }
    return max((k for k, real in better.items() if real >= max(better.values()) - _CLOSE), default=1)
