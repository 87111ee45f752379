"""Partitions of points, none of which needs a matrix of all pairs: k-means, its consensus, and linked groups."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from phenoweave.collection import placing

SAMPLE = 30_000
_NEIGHBOURS = 7
_PIECES = 6


def sample(size: int, most: int, seed: Any) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])


def distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Squared."""
    points, centres = points.astype(float), centres.astype(float)
    return np.maximum((points**2).sum(1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1), 0)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.concatenate([distances(points[i : i + SAMPLE], centres).argmin(1) for i in range(0, len(points), SAMPLE)])


def means(points: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    sums = placing(labels, k).T @ points
    return (sums / np.maximum(np.bincount(labels, minlength=k), 1)[:, None]).astype(np.float32)


def kmeans(points: Any, k: int, seed: int, **settings: Any) -> KMeans:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return KMeans(k, random_state=seed % 2**32, **{"n_init": 1} | settings).fit(points)


def consensus(points: np.ndarray, k: int, seed: int, runs: int) -> np.ndarray:
    """Labels from how often points share a cluster over many k-means runs on subsamples.

    That co-association matrix is H H' for the runs' stacked indicators H, so H's leading factors are clustered.
    """
    most = max(min(8_000, int(0.8 * len(points))), min(len(points), 2 * k))
    found = [
        kmeans(points[sample(len(points), most, [seed, run])], k, seed + run, tol=1e-3).predict(points)
        for run in range(runs)
    ]
    votes = sp.hstack([placing(labels, k) for labels in found], format="csr")
    factors = votes @ randomized_svd(votes, min(2 * k, len(points)), n_iter=7, random_state=0)[2].T
    return kmeans(factors, k, seed, n_init=5).labels_


def _cut(graph: sp.csr_array, labels: np.ndarray) -> float:
    """The mean share of a cluster's links that leave it."""
    members = placing(labels, labels.max() + 1)
    links = (members.T @ graph @ members).toarray()
    return float(np.mean(1 - links.diagonal() / np.maximum(links.sum(1), 1)))


def linked(points: np.ndarray, rival: np.ndarray, k: int, seed: int) -> np.ndarray | None:
    """Clusters of any shape, if they cut the graph of nearest neighbours far less than the `rival` labels do.

    The graph's smoothest modes are cut into small pieces, which are merged by the share of their links that join them.
    """
    if len(points) < 10 * _PIECES * k:
        return None
    graph = sp.csr_array(kneighbors_graph(points, _NEIGHBOURS))
    graph = graph + graph.T
    root = sp.diags_array(graph.sum(1) ** -0.5)
    lazy = (root @ graph @ root + sp.eye_array(len(points))) / 2
    modes = randomized_svd(lazy, 3 * k, n_iter=40, random_state=seed % 2**32)[0]
    labels = kmeans(normalize(modes), _PIECES * k, seed).labels_
    members = placing(labels, _PIECES * k)
    links, owner = (members.T @ graph @ members).toarray(), np.arange(_PIECES * k)
    for _ in range((_PIECES - 1) * k):
        share = 1 / np.maximum(links.sum(1), 1)
        alive = owner == np.arange(len(owner))
        score = np.where(np.triu(np.outer(alive, alive), 1), links * (share + share[:, None]), -1)
        keep, lose = np.unravel_index(score.argmax(), score.shape)
        links[keep] += links[lose]
        links[:, keep] += links[:, lose]
        links[lose], links[:, lose], owner[owner == lose] = 0, 0, keep
    labels = np.unique(owner[labels], return_inverse=True)[1]
    return labels if _cut(graph, labels) < 0.6 * _cut(graph, rival) else None
