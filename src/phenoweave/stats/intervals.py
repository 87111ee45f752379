"""Intervals by resampling subjects, so that a person's episodes stay together."""

from collections.abc import Callable

import numpy as np


def resampled(measure: Callable[[np.ndarray], list[float]], subjects: np.ndarray, seed: int) -> np.ndarray:
    """A row of measures for each resample. `measure` takes how often each row was drawn."""
    rng = np.random.default_rng(seed)
    distinct, index = np.unique(subjects, return_inverse=True)
    rounds = 500 if len(subjects) <= 5_000 else 200
    draws = (
        np.bincount(rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct)) for _ in range(rounds)
    )
    with np.errstate(all="ignore"):
        return np.array([measure(counts[index].astype(float)) for counts in draws])


def interval(values: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.025, 0.975]) if len(finite) else (np.nan, np.nan)
    return float(low), float(high)
