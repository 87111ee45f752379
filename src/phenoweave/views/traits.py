"""Things that an episode has or lacks, in words, for describing groups of patients. They are never features."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from phenoweave.codes import groupings
from phenoweave.errors import PhenoweaveError, suggest
from phenoweave.readers.records import NEGATED
from phenoweave.spilling import blocks, product, stacked
from phenoweave.stats import SMALLEST
from phenoweave.views.building import Views, view_of
from phenoweave.views.coded import event_counts, incidence
from phenoweave.views.scene import PATIENT, Scene

_MOST_TRAITS = 600
_QUARTILE = 0.674


@dataclass
class Traits:
    kind: str
    level: str
    """category, group or single."""
    names: list[str]
    values: sp.csr_array
    """1 where an episode has a trait."""


def _kept(kind: str, level: str, names: list[str], values: sp.csr_array, scene: Scene) -> Traits:
    subjects = scene.training_subjects(values)
    common = np.sort(
        [i for i in np.argsort(-subjects, kind="stable")[:_MOST_TRAITS] if subjects[i] >= SMALLEST]
    ).astype(int)
    return Traits(kind, level, [names[i] for i in common], stacked(block[:, common] > 0 for block in blocks(values)))


def traits_of(scene: Scene, views: Views) -> list[Traits]:
    for kind in scene.study.groupings:
        if kind not in scene.kinds:
            raise PhenoweaveError(f"groupings: the data have no events of kind '{kind}'. {suggest(kind, scene.kinds)}")
    found = []
    for kind in scene.kinds:
        windows = {view.window for view in views.specs.values() if view.kind == kind}
        counts, terms = event_counts(kind, "before" if windows == {"before"} else "episode", scene)
        named = [(term, scene.records.terms.name(term.node, SMALLEST)) for term in terms]
        given = scene.study.groupings.get(kind)
        for level, grouping in (
            groupings.built_in(kind) | ({} if given is None else groupings.read_grouping(given, scene.engine))
        ).items():
            members = [[] if term.level == NEGATED else list(grouping(term.node, name)) for term, name in named]
            names = sorted({name for own in members for name in own})
            found.append(_kept(kind, level, names, product(counts, incidence(members, names)), scene))
    for name, matrix in views.matrices.items():
        kind, labels = views.specs[view_of(name)].kind, views.labels[name]
        if matrix.rows == PATIENT and matrix.kind == "numbers" and kind != "attributes":
            typical = {
                label.rpartition(":")[0] or label: i
                for i, label in enumerate(labels)
                if label.endswith((": mean", ": last")) or kind == "embedding"
            }
            names = [f"{side} {test}" for side in ("High", "Low") for test in typical]
            parts = (block[:, list(typical.values())] for block in blocks(matrix.values))
            extremes = stacked(sp.hstack([part > _QUARTILE, part < -_QUARTILE], "csr") for part in parts)
            found.append(_kept(kind, "group", names, extremes, scene))
        elif matrix.rows == PATIENT and kind == "note":
            words = [i for i, label in enumerate(labels) if not label.endswith("-”")]
            found.append(
                _kept(
                    kind,
                    "single" if matrix.kind == "weights" else "group",
                    [labels[i] for i in words],
                    stacked(block[:, words] for block in blocks(matrix.values)),
                    scene,
                )
            )
    return [traits for traits in found if traits.names]
