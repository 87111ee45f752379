"""Puts numbers on a normal scale by their rank among training rows. An absent cell is a missing value."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from phenoweave.stats import SMALLEST

_MOST_KNOTS = 48
_NOT_ZERO = 1e-4


def fit_scale(values: np.ndarray) -> list[Any]:
    """Inner quantiles only, each standing for at least SMALLEST values, so that no extreme value is kept."""
    count = int(np.clip(len(values) // SMALLEST, 1, _MOST_KNOTS))
    shares = (np.arange(count) + 0.5) / count
    knots, which = np.unique(np.quantile(values, shares).astype(np.float32), return_inverse=True)
    scores = np.bincount(which, ndtri(shares)) / np.bincount(which)
    spread = (knots[-1] - knots[0]) / 4 or values.std() or 1
    return [knots.tolist(), scores.round(6).tolist(), float(f"{spread:.3g}")]


def scaled(values: np.ndarray, scale: list[Any]) -> np.ndarray:
    """Keeps the order beyond the knots too, and is never exactly zero."""
    knots, scores, spread = scale
    beyond = (values - np.clip(values, knots[0], knots[-1])) / spread
    result = np.interp(values, knots, scores) + np.tanh(np.arcsinh(beyond) / 2) * 1.5
    return np.where(np.abs(result) < _NOT_ZERO, _NOT_ZERO, result).astype(np.float32)


def from_columns(columns: list[tuple[np.ndarray, np.ndarray]], size: int) -> sp.csr_array:
    """A matrix from each column's rows and values."""
    if not columns:
        return sp.csr_array((size, 0), dtype=np.float32)
    rows, values = (np.concatenate(parts) for parts in zip(*columns))
    indptr = np.cumsum([0, *(len(lines) for lines, _ in columns)])
    kind = np.int32 if indptr[-1] < 2**31 else np.int64
    return sp.csc_array((values, rows.astype(kind), indptr.astype(kind)), (size, len(columns))).tocsr()
