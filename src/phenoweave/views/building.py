"""Chooses a study's views, and builds them from scratch or from a frozen state."""

from dataclasses import dataclass, field
from typing import Any

from phenoweave import spec
from phenoweave.collection import Collection, Matrix
from phenoweave.errors import PhenoweaveError, listed, suggest
from phenoweave.graph.knowledge import read_graphs
from phenoweave.notes.dictionary import TYPES
from phenoweave.progress import track
from phenoweave.views import attributes, coded, embeddings, measurements
from phenoweave.views.linking import fit_links
from phenoweave.views.notes import Notes
from phenoweave.views.scene import PATIENT, Built, Scene

_PLURALS = {"diagnosis": "diagnoses", "allergy": "allergies"}


@dataclass
class Views:
    """A view is its main matrix, of its own name, and any others named `view.part`."""

    specs: dict[str, spec.View]
    matrices: dict[str, Matrix]
    labels: dict[str, list[str]]
    state: dict[str, Any]
    """All that is needed to make the same columns for new patients."""
    uses: dict[str, dict[str, int]] = field(default_factory=dict)
    coverage: dict[str, Any] = field(default_factory=dict)
    """How each view linked to the knowledge graph."""

    def collection(self, views: list[str] | None = None) -> Collection:
        chosen = {name: matrix for name, matrix in self.matrices.items() if views is None or view_of(name) in views}
        if not chosen:
            raise PhenoweaveError(
                f"The data have none of the views {listed(views or self.specs)}, which the model needs."
            )
        return Collection(chosen)


def view_of(matrix: str) -> str:
    return matrix.partition(".")[0]


def _plural(kind: str) -> str:
    return _PLURALS.get(kind) or (kind if kind.endswith(("y", "s")) else f"{kind}s")


def default_views(scene: Scene) -> dict[str, spec.View]:
    """Under `predict`, what came before the episode is a view of its own, and results and notes reach back too."""
    study, records = scene.study, scene.records
    views = {}
    for kind in scene.kinds:
        if kind in records.terms.numeric:
            views[_plural(kind)] = spec.View(kind=kind)
            continue
        views[_plural(kind)] = spec.View(kind=kind, window="episode")
        if study.predict and scene.engine.rows("SELECT 1 FROM cohort WHERE began IS NOT NULL LIMIT 1"):
            views[f"earlier_{_plural(kind)}"] = spec.View(kind=kind, window="before")
    if records.has_notes:
        views["notes"] = spec.View(kind="note")
        views |= {f"noted_{kind}": spec.View(kind="note", concepts=kind) for kind in TYPES}
    return views | {"attributes": spec.View(kind="attributes")}


def _check(views: dict[str, spec.View], scene: Scene) -> None:
    kinds = [*scene.kinds, *["note"] * scene.records.has_notes, "attributes", "embedding"]
    for name, view in views.items():
        if "." in name or name == PATIENT:
            raise PhenoweaveError(f"views: '{name}' cannot name a view. Choose another word, without a dot.")
        if view.kind not in kinds:
            raise PhenoweaveError(
                f"views.{name}: the data have no events of kind '{view.kind}'. {suggest(view.kind, kinds)}"
            )


def _one(name: str, view: spec.View, scene: Scene, notes: Notes, state: dict[str, Any] | None) -> Built:
    if view.kind == "note":
        return (notes.concept_view if view.concepts else notes.word_view)(name, view, state)
    numeric = "windows" in state if state else view.kind in scene.records.terms.numeric
    module = {"attributes": attributes, "embedding": embeddings}.get(view.kind, measurements if numeric else coded)
    return module.build(name, view, scene, state)


def build_views(scene: Scene, frozen: dict[str, Any] | None = None) -> Views:
    """With a `frozen` state, the scene's study must name that state's views."""
    study = scene.study
    if frozen:
        scene.train[:] = True
    else:
        _check(study.views, scene)
    window = "all" if study.predict else "episode"
    specs = {
        name: view.model_copy(update={"window": view.window or window})
        for name, view in (study.views or default_views(scene)).items()
    }
    graph = read_graphs(study.graphs, scene.engine) if study.graphs and not frozen else None
    notes = Notes(scene, graph, frozen["dictionary"] if frozen else None)
    built = {
        name: _one(name, view, scene, notes, frozen and frozen["views"][name])
        for name, view in track(specs.items(), "Building views")
    }
    for name in [name for name, view in built.items() if not view.matrices]:
        if study.views:
            scene.cohort.concepts.remarks.append(
                f"The view '{name}' is empty: too few training subjects share anything in it."
            )
        del built[name]
    links = frozen["links"] if frozen else {}
    if graph:
        scene.records.tallies += graph.tallies
        codes = {
            n: view
            for n, view in built.items()
            if n in view.matrices and view.matrices[n].kind == "counts" and specs[n].kind != "attributes"
        }
        links = fit_links(codes, graph, scene, study.graph_as)
    for name, found in links.items():
        if "values" in found and name in built:
            built[name].add(f"{name}.graph", found["values"], found["columns"], found["labels"], "weights", name)
    state = {
        "views": {name: view.state for name, view in built.items()},
        "dictionary": [list(entry) for entry in notes.entries or []],
        "links": {
            name: {key: value for key, value in found.items() if key != "coverage"} for name, found in links.items()
        },
    }
    return Views(
        {name: specs[name] for name in built},
        {name: matrix for view in built.values() for name, matrix in view.matrices.items()},
        {name: labels for view in built.values() for name, labels in view.labels.items()},
        state,
        {name: view.uses for name, view in built.items() if view.uses},
        {
            name: found["coverage"] | {"tolerance": found.get("tolerance")}
            for name, found in links.items()
            if "coverage" in found
        },
    )
