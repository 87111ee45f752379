"""Which views are clustered on, and in what form."""

import numpy as np

from phenoweave import spec
from phenoweave.codes.systems import DIAGNOSES, node, stem_length
from phenoweave.collection import Collection, Matrix, placing, positions
from phenoweave.errors import PhenoweaveError, suggest
from phenoweave.views.building import Views


def clustering_views(settings: spec.Subtypes, views: Views) -> list[str]:
    for name in settings.views:
        if name not in views.specs:
            raise PhenoweaveError(f"subtypes.views: '{name}' is no view with features. {suggest(name, views.specs)}")
    if settings.views:
        return settings.views
    diagnoses = [name for name, view in views.specs.items() if view.kind == "diagnosis" and view.window != "before"]
    events = [name for name, view in views.specs.items() if view.kind != "attributes"]
    filled = [name for name in diagnoses if np.mean(np.diff(views.matrices[name].values.indptr) > 0) >= 0.5]
    return filled or events or list(views.specs)


def as_published(data: Collection) -> Collection:
    """The second paper's input: counts of three-character ICD codes, with no graph."""
    cut = {}
    for name, matrix in data.touching(data.entity).items():
        assert matrix.column_ids is not None
        parts = [column.partition(":")[::2] for column in matrix.column_ids]
        stems = [
            node(s, code[: stem_length(s, code)]) if s in DIAGNOSES else column
            for (s, code), column in zip(parts, matrix.column_ids)
        ]
        ids = sorted(set(stems))
        cut[name] = Matrix(
            matrix.values @ placing(positions(stems, ids), len(ids)),
            matrix.rows,
            name,
            column_ids=ids,
            kind=matrix.kind,
        )
    return Collection(cut)


def model_input(views: Views, names: list[str], recipe: str) -> Collection:
    data = views.collection(names)
    return as_published(data) if recipe == "paper" else data
