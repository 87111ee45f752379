"""Gives each view of codes a matrix from its columns to the knowledge graph's nodes that are like them."""

from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse as sp

from phenoweave.codes import hierarchy
from phenoweave.codes.systems import ICD
from phenoweave.errors import PhenoweaveError
from phenoweave.graph.gra import default_tolerance
from phenoweave.graph.knowledge import KnowledgeGraph
from phenoweave.graph.similarity import Method, similarities
from phenoweave.views.coded import OTHER, code_of, incidence
from phenoweave.views.scene import Built, Scene

WAYS = ("cross-reference", "parent code", "name", "none")
_MOST_LINKS = 5


def _link(column: str, graph: KnowledgeGraph, scene: Scene) -> tuple[str, list[int]]:
    """A negated mention or a level of a result is not the thing itself, and gets no link."""
    if column == OTHER or column != code_of(column):
        return "none", []
    terms = scene.records.terms
    system, _, code = column.partition(":")
    own = (
        hierarchy.description(column).rpartition(" (")[0]
        if system in ICD
        else code.split("|")[-1]
        if not system
        else ""
    )
    names = {name for name in (terms.name(column), scene.spoken.get(column), own) if name}
    way, nodes = graph.link(column, terms.aliases.get(column, ()), names)
    return way, nodes[:_MOST_LINKS]


def fit_links(views: dict[str, Built], graph: KnowledgeGraph, scene: Scene, method: Method) -> dict[str, Any]:
    """For each view that links: its matrix, that matrix's columns, and how the view's codes and events linked."""
    links = {
        name: [_link(column, graph, scene) for column in view.matrices[name].named_columns]
        for name, view in views.items()
    }
    used = {name: np.array(sorted({n for _, nodes in found for n in nodes}), np.int64) for name, found in links.items()}
    linked = [name for name in views if len(used[name])]
    if not linked:
        raise PhenoweaveError(
            "The graph links to none of this study's codes, drug names or note concepts. "
            "Give it a `map` of cross-references or a `nodes` file with names, or take it out."
        )
    state: dict[str, Any] = {}
    keys, rng = list(graph.keys), np.random.default_rng(scene.study.seed)
    similar = dict(zip(linked, similarities(graph, [used[name] for name in linked], method, scene.study.seed)))
    for name, found in links.items():
        events = views[name].matrices[name].values[scene.train].sum(0, dtype=np.float64)
        coverage: dict[str, Counter[str]] = {"codes": Counter(), "events": Counter()}
        for (way, _), count, column in zip(found, events, views[name].matrices[name].named_columns):
            if count and column == code_of(column):
                coverage["codes"][way] += 1
                coverage["events"][way] += int(count)
        state[name] = {"coverage": {unit: {way: counts[way] for way in WAYS} for unit, counts in coverage.items()}}
        if name in similar:
            members = incidence([nodes for _, nodes in found], used[name].tolist())  # type: ignore[misc]
            members.data /= np.repeat(np.diff(members.indptr), np.diff(members.indptr))
            if method == "shuffled":
                order, rows = np.arange(len(found)), np.flatnonzero(np.diff(members.indptr))
                order[rows] = rng.permutation(rows)
                members = members[order]
            state[name] |= {
                "values": sp.csr_array(members @ similar[name]),
                "columns": [keys[n] for n in used[name]],
                "labels": [f"Like {(graph.names.get(n) or [keys[n]])[0]}" for n in used[name]],
                "tolerance": default_tolerance(graph.adjacency, len(used[name])),
            }
    return state
