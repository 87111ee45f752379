"""The first paper's comparison: three nested sets of views, by representation, by downstream classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from phenoweave import spec
from phenoweave.collection import Collection
from phenoweave.models.cmf import CMF
from phenoweave.models.dcmf import DCMF
from phenoweave.models.sdae import SDAE
from phenoweave.prediction.metrics import f1_scores, measured
from phenoweave.prediction.predictor import network_scores
from phenoweave.prediction.problem import Problem
from phenoweave.prediction.targets import Target
from phenoweave.progress import task
from phenoweave.views.building import Views, view_of


def view_sets(views: Views) -> dict[str, list[str]]:
    """The matrices of each set: notes (or else the first kind of event), then their graph, then everything."""
    kinds = [view.kind for view in views.specs.values()]
    first = next((kind for kind in ("note", "diagnosis") if kind in kinds), kinds[0])
    own = [name for name in views.matrices if views.specs[view_of(name)].kind == first]
    plain = [name for name in own if views.matrices[name].rows == views.matrices[own[0]].rows]
    sets = {
        f"1: {'notes' if first == 'note' else view_of(own[0])}": plain,
        "2: plus the graph": own,
        "3: plus all other views": list(views.matrices),
    }
    return {title: names for i, (title, names) in enumerate(sets.items()) if names not in list(sets.values())[:i]}


def _classified(
    kind: str, target: Target, codes: np.ndarray, labels: np.ndarray, new: np.ndarray, seed: int
) -> np.ndarray:
    forest: dict[str, Any] = {
        "n_estimators": 100,
        "min_samples_leaf": 3,
        "max_samples": min(len(codes), 10_000),
        "max_features": "sqrt",
    }
    forest |= {"n_jobs": -1, "random_state": seed}
    if target.task == "regression":
        model = make_pipeline(StandardScaler(), Ridge()) if kind == "logistic" else RandomForestRegressor(**forest)
        return target.as_scores(model.fit(codes, labels[:, 0]).predict(new))

    def chances(output: np.ndarray, width: int) -> np.ndarray:
        model = (
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
            if kind == "logistic"
            else RandomForestClassifier(**forest)
        )
        found, present = np.zeros((len(new), width)), np.unique(output).astype(int)
        found[:, present] = model.fit(codes, output).predict_proba(new) if len(present) > 1 else 1
        return found

    every = (
        chances(labels, len(target.classes))
        if target.classified
        else np.column_stack([chances(own, 2)[:, 1] for own in labels.T])
    )
    return target.as_scores(every)


def _entries(
    problem: Problem, names: list[str], judged: Collection, first: bool, epochs: int | None
) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each method and classifier's scores for the judged rows. The validation rows only stop the supervised ones."""
    data, judged, target = problem.data.only(names), judged.only(names), problem.target
    train = ~problem.validation
    shared: dict[str, Any] = {"random_state": problem.seed, "device": problem.device}
    methods = {"SDAE": SDAE(epochs=epochs or 20, **shared)} if first else {}
    methods |= {"CMF": CMF(100, random_state=problem.seed), "DCMF": DCMF(recipe="paper", epochs=epochs, **shared)}
    for method, model in methods.items():
        model.fit(data.take(train))
        codes, new = model.transform(data.take(train & problem.given)), model.transform(judged)
        for kind in ("logistic", "forest"):
            yield (
                method,
                kind,
                _classified(kind, target, codes, problem.labels[train & problem.given], new, problem.seed),
            )
    for method, recipe in (("Supervised DCMF", "paper"), ("Supervised DCMF, default recipe", "default")):
        network = problem.network(recipe=recipe, epochs=epochs if recipe == "paper" else None)
        yield (
            method,
            "its own head",
            network_scores(network.fit(data, problem.network_labels, validation=problem.validation), target, judged),
        )


def run_grid(
    problem: Problem, views: Views, judged: Collection, labels: np.ndarray, settings: spec.Predict
) -> list[dict[str, Any]]:
    sets, target = view_sets(views), problem.target
    found: list[dict[str, Any]] = []
    with task("The first paper's grid", len(sets)) as advance:
        for title, names in sets.items():
            for method, classifier, scores in _entries(problem, names, judged, not found, settings.epochs):
                measures = measured(target, labels, scores)
                if target.task == "binary":
                    measures["macro_f1"] = float(f1_scores(labels, scores.argmax(1), np.ones(len(labels)))[0].mean())
                found.append({"views": title, "method": method, "classifier": classifier, "metrics": measures})
            advance()
    return found
