"""Global resource allocation similarity (Liu et al., WSDM 2019), solved only for the nodes that are asked for."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from phenoweave.errors import PhenoweaveError
from phenoweave.progress import task

EXACT_WORK = 2e8
"""Up to this many edges times nodes in use, the default is all but exact."""
TOLERANCES = (1e-10, 1e-3)
_BLOCK = 32


def default_tolerance(adjacency: sp.csr_array, nodes: int) -> float:
    return TOLERANCES[adjacency.nnz * nodes > EXACT_WORK]


def _undirected(adjacency: Any) -> sp.csr_array:
    matrix = sp.csr_array(adjacency if sp.issparse(adjacency) else np.atleast_2d(np.asarray(adjacency, float)))
    if matrix.shape[0] != matrix.shape[1]:
        raise PhenoweaveError(
            f"An adjacency matrix must be square, but this is {matrix.shape[0]} by {matrix.shape[1]}."
        )
    if not np.isfinite(matrix.data).all() or (matrix.data < 0).any():
        raise PhenoweaveError("An adjacency matrix must hold finite weights of zero or more.")
    return matrix.maximum(matrix.T).tocsr()


def _conjugate_gradients(step: sp.csr_array, residual: np.ndarray, limit: float) -> np.ndarray:
    """Solves (I - step) x = b for each column of b, until no residual is longer than `limit`."""
    solution, direction = np.zeros_like(residual), residual.copy()
    size = np.einsum("ij,ij->j", residual, residual)
    tiny = np.finfo(residual.dtype).tiny
    while size.max() > limit**2:
        image = step @ direction
        np.subtract(direction, image, out=image)
        length = size / (np.einsum("ij,ij->j", direction, image) + tiny)
        residual -= np.multiply(image, length, out=image)
        solution += np.multiply(direction, length, out=image)
        size, before = np.einsum("ij,ij->j", residual, residual), size
        direction *= size / (before + tiny)
        direction += residual
    return solution


def gra_similarity(
    adjacency: Any, decay: float = 0.95, nodes: Any = None, tolerance: float | None = None
) -> np.ndarray:
    """The published S = a (I - a A D^-1)^-1 A, not rescaled, as a dense matrix.

    Args:
        adjacency: A square matrix of edge weights, dense or sparse. An edge in either direction joins both ways.
        decay: The weight `a` of each further step, between 0 and 1.
        nodes: The positions of the nodes to solve for; all of them if left out. Walks still cross the whole graph.
        tolerance: No entry is off by more than this times sqrt(d_i d_j), with d the degrees. Left out, it is 1e-10,
            or 1e-3 where edges times nodes pass 2e8.
    """
    if not 0 < decay < 1 or (tolerance is not None and not tolerance > 0):
        raise PhenoweaveError("`decay` must lie between 0 and 1, and `tolerance` above 0.")
    matrix = _undirected(adjacency)
    used = np.arange(matrix.shape[0])[slice(None) if nodes is None else np.asarray(nodes, np.int64)]
    tolerance = tolerance or default_tolerance(matrix, len(used))
    precision = np.float32 if tolerance * (1 - decay) > 2e-5 else np.float64

    # With N = D^-1/2 A D^-1/2, S = D^1/2 ((I - aN)^-1 - I) D^1/2. Each component's slowest mode is known and set aside.
    degree = np.asarray(matrix.sum(1), float)
    root = np.sqrt(degree)
    inverse = sp.diags_array(np.divide(1, root, out=np.zeros_like(root), where=root > 0))
    step = (decay * inverse @ matrix @ inverse).astype(precision).tocsr()
    component = connected_components(matrix, directed=False)[1]
    mode = (root / np.sqrt(np.maximum(np.bincount(component, degree), 1e-300))[component]).astype(precision)
    del matrix
    result = np.empty((len(used), len(used)), precision)

    def solve(first: int) -> None:
        block = used[first : first + _BLOCK]
        slow = (component[:, None] == component[block]) * mode[:, None] * mode[block]
        right = -slow
        right[block, np.arange(len(block))] += 1
        inverted = _conjugate_gradients(step, right, tolerance * (1 - decay))[used] + slow[used] / (1 - decay)
        result[:, first : first + _BLOCK] = (inverted - (used[:, None] == block)) * root[used, None] * root[block]

    starts = range(0, len(used), _BLOCK)
    with task("Graph similarity", len(starts)) as advance, ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for _ in pool.map(solve, starts):
            advance()
    return np.maximum((result + result.T) / 2, 0)
