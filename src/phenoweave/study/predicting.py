"""The prediction stage: from prepared rows to a predictor, its table of predictions, and its findings."""

from typing import Any

import numpy as np
import pyarrow as pa

from phenoweave import spec
from phenoweave.errors import PhenoweaveError
from phenoweave.models import partitions
from phenoweave.prediction import explaining
from phenoweave.prediction.evaluation import Evaluation
from phenoweave.prediction.fitting import fit_predictor
from phenoweave.prediction.metrics import MAIN
from phenoweave.prediction.predictor import Predictor
from phenoweave.prediction.problem import Problem
from phenoweave.prediction.targets import Target
from phenoweave.stats.disclosure import Figure, Ledger, Setting
from phenoweave.study.prepared import Prepared
from phenoweave.tables.cells import fold
from phenoweave.views.building import view_of
from phenoweave.views.describing import level_masks

_EXPLAINED_ROWS = 20_000


def problem_of(prepared: Prepared, study: spec.Study, device: str) -> Problem:
    assert study.predict
    (target, labels), fitting = prepared.target(study.predict), ~prepared.having("split", "test")
    data, validation = prepared.views.collection().take(fitting), prepared.having("split", "validation")[fitting]
    balanced = bool(study.cohort.balance or study.cohort.match)
    return Problem(data, target, labels[fitting], prepared.subjects[fitting], validation, study.seed, device, balanced)


def judged_rows(prepared: Prepared, target: Target, labels: np.ndarray) -> tuple[str, np.ndarray]:
    """The test rows; or, where they have no labels to tell apart, the validation rows; or else the training rows."""
    for part in ("test", "validation", "train"):
        rows = prepared.having("split", part) & target.given(labels)
        if len(np.unique(labels[rows], axis=0)) > 1:
            break
    return part, rows


def fit(prepared: Prepared, study: spec.Study, device: str) -> dict[str, Any] | None:
    """The predictor, and each method's scores for rows that it did not learn from."""
    assert study.predict
    problem = problem_of(prepared, study, device)
    if not (fitted := fit_predictor(problem, study.predict)):
        return None
    (predictor, held_out), test, data = fitted, prepared.having("split", "test"), prepared.views.collection()
    scores = {name: np.full((len(prepared), own.shape[1]), np.nan) for name, own in held_out.items()}
    for name, own in held_out.items():
        scores[name][~test] = own
    for name, own in predictor.all_scores(data.take(test)).items() if test.any() else ():
        scores[name][test] = own
    found = explaining.associations(problem.data, problem.target, problem.labels, problem.subjects, study.seed)
    return {
        "predictor": predictor.state(),
        "unseen": scores,
        "weights": predictor.blends["blend"].weights,
        "folds": len(problem.folds),
        "associations": [one for i, one in enumerate(found) if one.suspect or i < 400],
    }


def _typed(names: list[str]) -> pa.Array:
    """Classes that are plain whole numbers stay numbers."""
    whole = all(name.lstrip("-").isdecimal() and str(int(name)) == name and len(name) < 19 for name in names)
    return pa.array([int(name) for name in names] if whole else names)


def predictions(prepared: Prepared, predictor: Predictor, labels: np.ndarray, scores: np.ndarray) -> pa.Table:
    target, chances = predictor.target, predictor.target.chances(scores)
    columns: dict[str, Any] = {"episode_id": prepared.rows["episode_id"], "split": prepared.rows["split"]}
    if target.task == "regression":
        columns |= {
            "label": pa.array(labels[:, 0], from_pandas=True),
            "prediction": chances[:, 0],
            "probability": pa.nulls(len(labels), pa.float64()),
        }
    elif target.task == "multilabel":
        names = np.array(target.classes)
        columns["label"] = pa.array(
            [None if np.isnan(flags).any() else "|".join(names[flags == 1]) for flags in labels], pa.string()
        )
        columns |= {"prediction": ["|".join(names[own >= 0.5]) for own in chances], "probability": chances.max(1)}
    else:
        unseen = sorted(set(prepared.labels[0].filter(labels < -1).to_pylist()))
        names, binary = _typed([*target.classes, *unseen]), target.task == "binary"
        places = labels.copy()
        places[labels < -1] = len(target.classes) + np.searchsorted(
            unseen, prepared.labels[0].filter(labels < -1).to_pylist()
        )
        columns["label"] = names.take(pa.array(places, mask=labels == -1))
        columns["prediction"] = names.take(
            (chances[:, 1] >= predictor.threshold).astype(int) if binary else chances.argmax(1)
        )
        columns["probability"] = chances[:, 1] if binary else chances.max(1)
    if target.task in ("multiclass", "multilabel"):
        columns |= {f"probability_{name}": own for name, own in zip(target.classes, chances.T)}
    return pa.table(columns)


def strata_of(target: Target, labels: np.ndarray, ledger: Ledger) -> dict[str, np.ndarray]:
    """Table 1's columns for a task with two classes."""
    if target.task != "binary":
        return {}
    plain = target.classes == ["0", "1"] or any(ledger.is_few(labels == i) for i in (0, 1))
    names = ["negative", "positive"] if plain else target.classes
    return {f"Label: {name}": labels == i for i, name in enumerate(names)} | {"No label": labels < 0}


def _subgroups(prepared: Prepared, settings: spec.Predict, ledger: Ledger) -> dict[str, dict[str, np.ndarray]]:
    wanted = {"sex", "gender", "age", *map(fold, settings.subgroups)}
    return {name: level_masks(name, own, ledger) for name, own in prepared.attributes.items() if fold(name) in wanted}


def _family(label: str, kind: str | None) -> str:
    return label.partition(":")[0] if kind == "numbers" else label


def _explanations(
    evaluation: Evaluation, prepared: Prepared, predictor: Predictor, associations: list[Any]
) -> dict[str, Any]:
    rows = np.flatnonzero(evaluation.rows)
    rows = rows[partitions.sample(len(rows), _EXPLAINED_ROWS, evaluation.seed)]
    data, labels, basis = (
        prepared.views.collection().take(rows),
        prepared.views.labels,
        evaluation.basis(evaluation.rows),
    )
    ranked = [explaining.Association(*one) for one in associations]
    # Of the many summaries of one test, and of a word and its beginnings, one stands for all.
    distinct = {_family(labels[one.matrix][one.column], data.matrices[one.matrix].kind): one for one in ranked[::-1]}
    candidates = [
        one for one in ranked if one in distinct.values() and not labels[one.matrix][one.column].endswith("-”")
    ]
    features = explaining.by_feature(predictor, data, candidates, prepared.subjects[rows], evaluation.seed)
    # A fall in accuracy is a count of patients in disguise, so falls are given to two places only.
    falls = (
        explaining.by_view(predictor, data, evaluation.labels[rows], evaluation.seed)
        if len(prepared.views.specs) > 1
        else ()
    )
    return {
        "screen": [
            {
                "view": view_of(one.matrix),
                "feature": labels[one.matrix][one.column],
                "auroc": Figure(round(one.strength, 2)),
            }
            for one in ranked
            if one.suspect
        ][:10],
        "views": [
            {"view": view, "fall": Figure(round(fall, 3 if len(rows) > 2000 else 2), rests_on=basis)}
            for view, fall in falls
        ],
        "features": [
            {"view": view_of(one["matrix"]), "feature": labels[one["matrix"]][one["column"]]}
            | {"numeric": data.matrices[one["matrix"]].kind == "numbers"}
            | {name: Figure(one[name], rests_on=basis) for name in ("effect", "importance")}
            for one in features
        ],
    }


def findings(
    prepared: Prepared, study: spec.Study, predictor: Predictor, stage: dict[str, Any], ledger: Ledger
) -> dict[str, Any]:
    """`stage` is what `fit` gave; for new patients, just `unseen` and a `part` to judge by."""
    assert study.predict
    target = predictor.target
    labels = target.encode(prepared.labels)
    part, rows = judged_rows(prepared, target, labels)
    rows &= ~np.isnan(stage["unseen"][predictor.chosen][:, 0])
    shown = target.task == "binary" and not ledger.is_few(labels == 1)
    found: dict[str, Any] = {
        "task": target.task,
        "label": target.name.removeprefix("label ").strip("'"),
        "positive": target.classes[1] if shown else None,
    }
    found |= {"model": predictor.chosen, "main_metric": MAIN[target.task], "evaluated_on": None}
    if len(np.unique(labels[rows], axis=0)) < 2:
        return found
    evaluation = Evaluation(
        ledger,
        target,
        labels,
        stage["unseen"],
        predictor.chosen,
        predictor.threshold,
        rows,
        prepared.subjects,
        study.seed,
    )
    found |= {"evaluated_on": part} | evaluation.findings(_subgroups(prepared, study.predict, ledger))
    if "weights" in stage:
        total = sum(stage["weights"].values())
        found |= {
            "weights": {name: Figure(weight / total) for name, weight in stage["weights"].items()},
            "folds": Setting(stage["folds"]),
        }
        found |= _explanations(evaluation, prepared, predictor, stage["associations"])
    if "grid" in stage:
        found["grid"] = [
            row | {"metrics": {n: evaluation.figure(n, v, rows) for n, v in row["metrics"].items()}}
            for row in stage["grid"]
        ]
    return found


def compare(prepared: Prepared, study: spec.Study, device: str) -> list[dict[str, Any]]:
    from phenoweave.prediction.grid import run_grid

    assert study.predict
    problem = problem_of(prepared, study, device)
    labels = problem.target.encode(prepared.labels)
    part, rows = judged_rows(prepared, problem.target, labels)
    if part == "train":
        raise PhenoweaveError("`predict.compare` needs labelled validation or test rows. Check `split`.")
    return run_grid(problem, prepared.views, prepared.views.collection().take(rows), labels[rows], study.predict)
