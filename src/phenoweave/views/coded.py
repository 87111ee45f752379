"""Counts of coded events. A rare or new code counts as its nearest ancestor that has a column."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from phenoweave import spec
from phenoweave.codes import dictionaries, hierarchy
from phenoweave.codes.systems import ICD, ICD9, node
from phenoweave.collection import placing, positions
from phenoweave.readers.records import NEGATED, Term
from phenoweave.spilling import column_totals, product
from phenoweave.stats import SMALLEST
from phenoweave.views.scene import Built, Scene

FEWEST_SUBJECTS = 3
"""For a published code. Anything that could be free text needs SMALLEST."""
MOST_COLUMNS = 20_000
OTHER = ":(other)"
_PUBLISHED = ("snomed", "loinc", "rxnorm", "cpt", "cvx", "omop", "ndc")
_SEPARATOR = " = "


def column_of(term: Term, level: int | None = None) -> str:
    """A term's column: its code, cut to `level` characters, with any level of result."""
    length = level and level + (term.system == ICD9 and term.code.startswith("E"))
    return node(term.system, term.code[:length]) + (_SEPARATOR + term.level if term.level else "")


def code_of(column: str) -> str:
    return column.partition(_SEPARATOR)[0]


def _above(column: str) -> Sequence[str]:
    code, separator, level = column.partition(_SEPARATOR)
    return [parent + separator + level for parent in hierarchy.ancestors(code)]


def _is_published(column: str) -> bool:
    system, _, code = column.partition(":")
    if system in ICD:
        return dictionaries.is_listed(system, code)
    return system in ("ccs", "ccsr", "chapter", "block") or (
        system in _PUBLISHED and bool(re.fullmatch(r"[\d-]+", code))
    )


def incidence(members: Sequence[Sequence[str]], ids: Sequence[str]) -> sp.csr_array:
    """A row for each list, with 1 under each of the ids that it holds."""
    place = {name: i for i, name in enumerate(ids)}
    found = [sorted({place[name] for name in names if name in place}) for names in members]
    indices = np.array([i for row in found for i in row], np.int32)
    indptr = np.cumsum([0, *map(len, found)], dtype=np.int32)
    return sp.csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(members), len(ids)))


def label_of(column: str, scene: Scene, spoken: bool = False) -> str:
    """A concept that was `spoken` of in notes goes by the notes' own word for it."""
    code, separator, level = column.partition(_SEPARATOR)
    name = None if code.partition(":")[0] in ICD else scene.records.terms.name(code, SMALLEST)
    name = (scene.spoken.get(code) if spoken else name) or hierarchy.description(code)
    return f"Negated: {name}" if level == NEGATED else f"Noted: {name}" if spoken else name + separator + level


def _fit(counts: sp.csr_array, own: list[str], scene: Scene, with_ancestors: bool, spoken: bool) -> dict[str, Any]:
    lines = [[column, *(_above(column) if with_ancestors else ())] for column in own]
    nodes = sorted({name for line in lines for name in line})
    subjects = scene.training_subjects(counts, incidence(lines, nodes))
    kept = [i for i, n in enumerate(subjects) if n >= SMALLEST or (n >= FEWEST_SUBJECTS and _is_published(nodes[i]))]
    columns = sorted(nodes[i] for i in sorted(kept, key=lambda i: -subjects[i])[:MOST_COLUMNS])
    named = dict(zip(nodes, subjects >= SMALLEST))
    labels = [label_of(column, scene, spoken) if named[column] else hierarchy.description(column) for column in columns]
    above = [_above(column) if with_ancestors else () for column in columns]
    groups = sorted({name for line in above for name in line} & set(columns))
    # A category also stands above itself, so that its group counts every code in it.
    parents = incidence([[column, *line] for column, line in zip(columns, above)] + [[]], groups)
    return {
        "columns": [*columns, OTHER],
        "labels": [*labels, "Other, rarer codes"],
        "groups": groups,
        "parents": parents,
    }


def counted(
    name: str, counts: sp.csr_array, own: list[str], scene: Scene, state: dict[str, Any] | None, spoken: bool = False
) -> Built:
    """The view for a matrix of counts whose columns are `own`."""
    with_ancestors = scene.study.graph != "none"
    state = state or _fit(counts, own, scene, with_ancestors, spoken)
    columns, groups = state["columns"], state["groups"]
    place = {column: i for i, column in enumerate(columns)}
    lines = ([column, *(_above(column) if column not in place and with_ancestors else ()), OTHER] for column in own)
    targets = np.array([next(place[found] for found in line if found in place) for line in lines], np.int64)
    events, exact = column_totals(counts)[1], positions(own, columns) >= 0
    other = targets == place[OTHER]
    uses = {
        "own column": events[exact].sum(),
        "through an ancestor": events[~exact & ~other].sum(),
        "other": events[other].sum(),
    }
    built = Built(state, uses={how: int(n) for how, n in uses.items()})
    if len(columns) > 1:
        values = product(counts, placing(targets, len(columns)))
        built.add(name, values, columns, state["labels"], "counts")
        built.add(
            f"{name}.hierarchy", state["parents"], groups, [state["labels"][place[g]] for g in groups], "weights", name
        )
    return built


def event_counts(kind: str, window: str | None, scene: Scene) -> tuple[sp.csr_array, list[Term]]:
    keys = scene.records.terms.where(lambda term: term.kind == kind)
    query = f"SELECT c.line, e.term, COUNT(*) FROM {scene.events(keys, window)} GROUP BY 1, 2"
    counts = scene.matrix(query, len(scene.terms))
    used = np.flatnonzero(column_totals(counts)[0])
    places = positions(range(len(scene.terms)), used.tolist())
    return product(counts, placing(places, len(used))), [scene.terms[key] for key in used]


def build(name: str, view: spec.View, scene: Scene, state: dict[str, Any] | None) -> Built:
    counts, terms = event_counts(view.kind, view.window, scene)
    return counted(name, counts, [column_of(term, view.level) for term in terms], scene, state)
