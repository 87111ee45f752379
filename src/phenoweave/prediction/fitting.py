"""Fits the three methods, then weighs and calibrates them on rows that they did not see."""

from functools import partial
from typing import Any

import numpy as np

from phenoweave import spec
from phenoweave.models import partitions
from phenoweave.models.dcmf import DCMF
from phenoweave.models.inputs import Inputs, Rows
from phenoweave.models.nn import runtime
from phenoweave.models.supervised import Supervised, mostly_unlabelled
from phenoweave.prediction.blending import Blend
from phenoweave.prediction.flat import Flat
from phenoweave.prediction.linear import Linear
from phenoweave.prediction.predictor import METHODS, Predictor, network_scores
from phenoweave.prediction.problem import Problem
from phenoweave.prediction.trees import Trees, subject_weights
from phenoweave.prediction.tuning import tuned
from phenoweave.progress import task, track

MOST_CLASSICAL_ROWS, MOST_CLASSICAL_CELLS = 400_000, 80_000_000


def _refits(problem: Problem) -> bool:
    """After one hold-out has fixed every choice, each method is fitted again with those rows in."""
    return len(problem.folds) == 1 and not problem.balanced


def fit_networks(problem: Problem, settings: spec.Predict) -> tuple[list[Supervised], np.ndarray]:
    """The networks, and each held-out row's scores."""
    chosen: dict[str, Any] = {
        "recipe": settings.recipe,
        "epochs": settings.epochs if settings.recipe == "paper" else None,
    }
    chosen = tuned(problem, chosen, settings.tune) if settings.tune else chosen
    data, labels, start = problem.data, problem.network_labels, None
    if settings.recipe == "default" and mostly_unlabelled(problem.given):
        shape = {name: chosen[name] for name in ("n_components",) if name in chosen}
        start = DCMF(noise=0.35, device=problem.device, random_state=problem.seed, **shape).fit(data)
    networks, scores = [], np.full((len(labels), max(len(problem.target.classes), 1)), np.nan)
    for i, held in enumerate(problem.folds):
        networks.append(problem.network(i, **chosen).fit(data, labels, validation=held, start=start))
        scores[held] = network_scores(networks[-1], problem.target, data.take(held))
    if _refits(problem):
        again = problem.network(1, **chosen).fit(data, labels, start=start, stop_after=networks[0].n_iter_)
        # Over many classes, the rows that the first network missed cost more than a second opinion gains.
        networks = [again] if problem.target.task == "multiclass" else [again, *networks]
    return networks, scores


def _fit_classical(problem: Problem, inputs: Inputs) -> tuple[list[Trees], list[Linear], dict[str, np.ndarray]]:
    rows, target, used = Rows(inputs, problem.data), problem.target, np.flatnonzero(problem.given)
    some = Flat.of(rows, used[partitions.sample(len(used), 1_000, problem.seed)])
    most = min(MOST_CLASSICAL_ROWS, MOST_CLASSICAL_CELLS * len(some.numbers) // max(some.cells, 1))
    used = used[partitions.sample(len(used), most, problem.seed)]
    flat, labels = Flat.of(rows, used), problem.labels[used]
    weights = subject_weights(problem.subjects[used])
    trees, linears = [], []
    scores = {name: np.full((len(rows), max(len(target.classes), 1)), np.nan) for name in METHODS[1:]}
    for i, held in enumerate(track(problem.folds, "LightGBM and logistic regression")):
        train, check = ((flat.take(mask), labels[mask]) for mask in (~held[used], held[used]))
        grow = partial(Trees.fit, target, problem.seed + i, train, weights[~held[used]], check)
        grown = [grow()]
        # Where it takes little time, trees are grown with two settings, and each is refitted from two seeds.
        cheap = target.task != "multiclass" and grown[0].is_cheap(train[0])
        grown += [grow(bold=True)] if cheap else []
        trees += grown
        linears.append(Linear.fit(target, rows, train, check))
        scores["lightgbm"][used[held[used]]] = np.mean([model.scores(check[0]) for model in grown], 0)
        scores["logistic"][used[held[used]]] = linears[-1].scores(check[0])
    if _refits(problem):
        with task("Refitting with the validation rows"):
            trees = [
                Trees.fit(target, problem.seed + 100 * i, (flat, labels), weights, None, like, like.bold)
                for i, like in enumerate(trees * len(trees))
            ]
            linears = [Linear.fit(target, rows, (flat, labels), None, linears[0])]
    return trees, linears, scores


def _threshold(chances: np.ndarray, positive: np.ndarray) -> float:
    """Where sensitivity plus specificity is highest, rounded so that it is no patient's own score."""
    if positive.all() or not positive.any():
        return 0.5
    order = np.argsort(-chances, kind="stable")
    gain = np.cumsum(np.where(positive[order], 1 / positive.sum(), -1 / (~positive).sum()))[:-1]
    best = int(np.where(np.diff(chances[order]) < 0, gain, -np.inf).argmax())
    return float(f"{chances[order][best : best + 2].mean():.3g}")


def fit_predictor(problem: Problem, settings: spec.Predict) -> tuple[Predictor, dict[str, np.ndarray]] | None:
    """The predictor, and each method's scores for the rows that were held out (NaN for the others).

    Where processes share the training, only the first goes on past the networks.
    """
    networks, held_out = fit_networks(problem, settings)
    if runtime.place()[0]:
        return None
    inputs = Inputs.lifted(problem.data, problem.data.entity)
    trees, linears, raw = _fit_classical(problem, inputs)
    raw["dcmf"] = held_out
    rows = ~np.isnan(raw["logistic"][:, 0])
    if problem.balanced and (rows & problem.validation).any():
        rows &= problem.validation
    members = {"blend": METHODS} | {name: (name,) for name in METHODS}
    target, labels = problem.target, problem.labels[rows]
    blends = {name: Blend.fit(target, {m: raw[m][rows] for m in used}, labels) for name, used in members.items()}
    predictor = Predictor(target, inputs, networks, trees, linears, blends, settings.model)
    scores = {name: blend(raw) for name, blend in blends.items()}
    if target.task == "binary":
        predictor.threshold = _threshold(target.chances(scores[settings.model][rows])[:, 1], labels == 1)
    return predictor, scores
