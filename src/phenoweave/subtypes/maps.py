"""A two-dimensional t-SNE map of an embedding, and its density in bins."""

from typing import Any

import numpy as np
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

from phenoweave.models import partitions
from phenoweave.stats.disclosure import Figure, Ledger, Setting

MOST_POINTS = 20_000
_LANDMARKS = 1_000


def project(embedding: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of rows, and their places from 0 to 1. t-SNE places landmarks; the others go among their nearest."""
    rows = partitions.sample(len(embedding), MOST_POINTS, seed)
    points = embedding[rows]
    if len(rows) < 10 or not points.std(0).any():
        return rows, np.full((len(rows), 2), 0.5)
    marks = points[partitions.sample(len(rows), _LANDMARKS, seed)]
    start = "pca" if marks.shape[1] > 1 else "random"
    places = TSNE(perplexity=min(30, (len(marks) - 1) / 3), max_iter=400, init=start, random_state=seed).fit_transform(
        marks
    )
    if len(marks) < len(points):
        gaps, near = NearestNeighbors(n_neighbors=5).fit(marks).kneighbors(points)
        # Only neighbours that t-SNE put near the closest one pull, so that nobody lands between two clusters.
        apart = np.linalg.norm(places[near] - places[near[:, :1]], axis=2) / places.std()
        pull = (apart < 0.3) / (gaps + 1e-6)
        places = np.einsum("ij,ijk->ik", pull / pull.sum(1, keepdims=True), places[near])
    return rows, (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)


def density(ledger: Ledger, rows: np.ndarray, places: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """The bins with enough subjects, each with its count and the commonest label of its `rows`."""
    side = int(np.clip(np.sqrt(len(rows) / 20), 3, 24))
    cell, mapped = np.full(len(ledger.all), -1), np.zeros(len(ledger.all), bool)
    cell[rows], mapped[rows] = np.minimum(places * side, side - 1).astype(int) @ [side, 1], True
    shown = [i for i in np.unique(cell[rows]) if not ledger.is_few(cell == i)]
    sizes = [int((cell[rows] == i).sum()) for i in shown]
    counts = [ledger.count(size, worth=0.1) for size in sizes]
    ledger.relate(ledger.rows(mapped), [*counts, ledger.count(len(rows) - sum(sizes))])
    bins = [
        {"x": Setting(int(i // side)), "y": Setting(int(i % side)), "episodes": count}
        | {"subtype": Figure(int(np.bincount(labels[rows[cell[rows] == i]]).argmax()), rests_on=[count])}
        for i, count in zip(shown, counts)
    ]
    return {"side": Setting(side), "bins": bins}
