"""Which views are clustered on, and in what form."""

import numpy as np

from phenoweave import spec
from phenoweave.codes import hierarchy
from phenoweave.codes.systems import DIAGNOSES, ICD9, ICD10, node, stem_length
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
        parts = [column.partition(":")[::2] for column in matrix.named_columns]
        stems = [
            node(s, code[: stem_length(s, code)]) if s in DIAGNOSES else column
            for (s, code), column in zip(parts, matrix.named_columns)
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


def _system(column: str) -> str:
    return column.partition(":")[0]


def mixed_revisions(views: Views, names: list[str], rows: np.ndarray) -> list[str]:
    """The views of diagnoses in which these rows hold a fair share of both ICD-9 and ICD-10."""
    found = []
    for name in (name for name in names if views.specs[name].kind == "diagnosis" and name in views.matrices):
        matrix = views.matrices[name]
        events, systems = rows @ matrix.values, np.array([_system(column) for column in matrix.named_columns])
        found += [name] * bool(min(events[systems == system].sum() for system in (ICD9, ICD10)) > 0.02 * events.sum())
    return found


def _in_one_revision(matrix: Matrix) -> Matrix:
    """Otherwise the plainest two subtypes would be the patients from before and after the change of codes."""
    place = {column: i for i, column in enumerate(matrix.named_columns)}
    shared = (ICD9, "ccs", "chapter")
    lines = (
        [above for above in hierarchy.ancestors(column) if _system(above) in shared] * (_system(column) == ICD10)
        for column in place
    )
    targets = np.array([next((place[above] for above in line if above in place), i) for i, line in enumerate(lines)])
    return matrix.changed(values=(matrix.values @ placing(targets, len(place))).sorted_indices())


def model_input(views: Views, names: list[str], mixed: list[str], recipe: str = "default") -> Collection:
    data = Collection(
        {
            name: _in_one_revision(matrix) if name in mixed else matrix
            for name, matrix in views.collection(names).items()
        }
    )
    return as_published(data) if recipe == "paper" else data
