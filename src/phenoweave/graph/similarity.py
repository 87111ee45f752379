"""How alike some of a graph's nodes are: by GRA, or by one of its controls."""

from typing import Literal

import numpy as np
import scipy.sparse as sp

from phenoweave.graph.gra import gra_similarity
from phenoweave.graph.knowledge import KnowledgeGraph
from phenoweave.progress import track

Method = Literal["gra", "adjacency", "transe", "shuffled"]
NEIGHBOURS = 10
_TRANSE = {"dimensions": 32, "steps": 600, "batch": 2048, "rate": 0.05, "margin": 1.0}


def transe(triples: np.ndarray, nodes: int, seed: int) -> np.ndarray:
    """Unit vectors with source + relation near target (Bordes et al., 2013), trained with a margin loss."""
    rng = np.random.default_rng(seed)
    size, batch = int(_TRANSE["dimensions"]), int(_TRANSE["batch"])
    vectors = rng.normal(0, size**-0.5, (nodes, size)).astype(np.float32)
    moves = np.zeros((triples[:, 1].max() + 1, size), np.float32)
    for _ in track(range(max(int(_TRANSE["steps"]), 5 * len(triples) // batch)), "TransE"):
        source, relation, target = triples[rng.integers(len(triples), size=min(batch, len(triples)))].T
        other = rng.integers(nodes, size=len(source))
        near, far = (vectors[source] + moves[relation] - vectors[end] for end in (target, other))
        rate = _TRANSE["rate"] * ((near**2).sum(1) + _TRANSE["margin"] > (far**2).sum(1))[:, None].astype(np.float32)
        touched = np.concatenate([source, target, other])
        np.add.at(vectors, touched, np.concatenate([rate * (far - near), rate * near, -rate * far]))
        np.add.at(moves, relation, rate * (far - near) / np.bincount(relation)[relation, None])
        vectors[touched] /= np.linalg.norm(vectors[touched], axis=1, keepdims=True)
    return vectors


def _strongest(similarity: np.ndarray) -> sp.csr_array:
    """Each node itself at 1, and its nearest others scaled so that the nearest is at one half."""
    np.fill_diagonal(similarity, 0)
    if len(similarity) > NEIGHBOURS:
        similarity[similarity < np.partition(similarity, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS, None]] = 0
    np.maximum(similarity, 0, out=similarity)
    similarity /= 2 * np.maximum(similarity.max(1, keepdims=True), 1e-12)
    np.fill_diagonal(similarity, 1)
    return sp.csr_array(similarity, dtype=np.float32)


def similarities(graph: KnowledgeGraph, groups: list[np.ndarray], method: Method, seed: int) -> list[sp.csr_array]:
    """A sparse matrix among each group of nodes.

    GRA at its usual decay is nearly the product of degrees, so it is divided by that, and what a node shares with
    just any other is taken off.
    """
    adjacency = graph.adjacency
    if method == "adjacency":
        return [
            (adjacency[nodes][:, nodes] / 2 + sp.eye_array(len(nodes), dtype=np.float32)).tocsr() for nodes in groups
        ]
    if method == "transe":
        vectors = transe(graph.triples, adjacency.shape[0], seed)
        return [_strongest(vectors[nodes] @ vectors[nodes].T) for nodes in groups]
    found = []
    for nodes in groups:
        degree = np.maximum(adjacency[nodes].sum(1), 1)
        relative = gra_similarity(adjacency, nodes=nodes) / degree / degree[:, None]
        found.append(_strongest(relative - np.median(relative, axis=1, keepdims=True)))
    return found
