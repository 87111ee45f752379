"""Logistic regression and LightGBM, on the same views and graph as the network."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from phenoweave.models.inputs import Rows, softened
from phenoweave.models.recipes import LARGE
from phenoweave.prediction.targets import Target
from phenoweave.storage import Text

_STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_MOST_TREE_FEATURES = 3_000
_CERTAIN = 12.0
_MOST_ROUNDS = 3_000
_UNIT_LENGTH_SCALE = 30.0
"""Rows of TF-IDF have length one, and want a far weaker penalty than counts."""


class Flat(NamedTuple):
    """Some rows' features: codes with their graph neighbours, numbers, and how much each coded view holds."""

    codes: sp.csr_array
    numbers: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, rows: Rows, index: np.ndarray) -> "Flat":
        parts = []
        for chunk in rows.chunks(index):
            totals = [np.diff(rows.block(block, chunk)[0].indptr) for block in rows.inputs.coded]
            sizes = np.array(totals, np.float32).reshape(-1, len(chunk)).T
            parts.append((rows.codes(chunk) @ rows.lift, rows.numbers(chunk), sizes))
        codes, numbers, totals = zip(*parts)
        return cls(sp.vstack(codes, format="csr").sorted_indices(), np.vstack(numbers), np.vstack(totals))

    def take(self, index: np.ndarray) -> "Flat":
        return Flat(*(part[index] for part in self))


Labelled = tuple[Flat, np.ndarray]


def _outputs(target: Target, labels: np.ndarray) -> Iterator[np.ndarray]:
    """A multilabel task takes a model for each label."""
    return iter([labels] if target.classified else labels.T)


def _linear_design(flat: Flat, scale: np.ndarray) -> sp.csr_array:
    """Numbers also get a term for how far they lie from the middle, since both extremes of a test can be bad."""
    codes, own = flat.codes.copy(), scale[flat.codes.indices]
    codes.data = np.where(own > 0, flat.codes.data * own, softened(codes).data)
    numbers = np.nan_to_num(flat.numbers)
    dense = np.hstack([numbers, np.maximum(np.abs(numbers) - 0.7, 0), np.log1p(flat.totals)]) / 2
    return sp.hstack([codes, sp.csr_array(dense)], format="csr")


def _solved(
    target: Target, design: sp.csr_array, labels: np.ndarray, strength: float, solvers: dict[int, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and biases. `solvers` carries each output's last solution over to the next strength."""
    from sklearn.linear_model import LogisticRegression, Ridge

    width = max(len(target.classes), 1)
    weights, bias = np.zeros((design.shape[1], width), np.float32), np.full(width, -_CERTAIN, np.float32)
    for i, output in enumerate(_outputs(target, labels)):
        if target.task == "regression":
            model = Ridge(1 / strength, solver="lsqr").fit(design, output)
            weights[:, 0], bias[0] = model.coef_, model.intercept_
        elif len(np.unique(output)) == 1:
            bias[output[0] if target.classified else i] = _CERTAIN if target.classified or output[0] else -_CERTAIN
        else:
            model = solvers.setdefault(i, LogisticRegression(max_iter=200, warm_start=True))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                model.set_params(C=strength).fit(design, output)
            places = model.classes_ if target.classified else [i]
            bias[places] = 0
            places = places[-len(model.coef_) :]
            weights[:, places], bias[places] = model.coef_.T, model.intercept_
    return weights, bias


@dataclass
class Linear:
    scale: np.ndarray
    """For each coded feature; 0 marks one whose counts are softened instead."""
    weights: np.ndarray
    bias: np.ndarray
    strength: float

    def scores(self, flat: Flat) -> np.ndarray:
        return (_linear_design(flat, self.scale) @ self.weights + self.bias).astype(float)

    @classmethod
    def fit(cls, target: Target, rows: Rows, train: Labelled, check: Labelled | None, like: Self | None = None) -> Self:
        """Weakens the penalty until the `check` rows get worse; or takes that of an earlier fit."""
        unit = {block.name for block in rows.inputs.coded if block.kind == "weights"}
        origins = rows.inputs.origins()[: train[0].codes.shape[1]]
        scale = np.array([_UNIT_LENGTH_SCALE * (name in unit) for name, _ in origins], np.float32)
        design, tried = _linear_design(train[0], scale), []
        solvers: dict[int, Any] = {}
        for strength in [like.strength] if like else _STRENGTHS:
            model = cls(scale, *_solved(target, design, train[1], strength, solvers), strength)
            tried.append((target.losses(model.scores(check[0]), check[1]).mean() if check else 0, model))
            if len(tried) > 1 and tried[-1][0] > tried[-2][0]:
                break
        return min(tried, key=lambda trial: trial[0])[1]


def _tree_settings(target: Target, rows: int, features: int, seed: int) -> dict[str, Any]:
    many, large = target.task == "multiclass", rows >= LARGE
    settings = {
        "objective": "multiclass" if many else "regression" if target.task == "regression" else "binary",
        "num_class": len(target.classes) if many else 1,
        "learning_rate": (0.2 if large else 0.1) if many else (0.08 if large else 0.04),
        "num_leaves": 31 if large else 8,
        "feature_fraction": float(np.clip(30 / features, 0.15 if many else 0.25, 1)),
        "min_data_in_leaf": 20 if large else int(np.clip(rows // 200, 3, 20)),
        "lambda_l2": 5 if many else 20 if large else float(np.clip(rows / 200, 1, 20)),
        "extra_trees": features > 50,
        "max_bin": 255 if features <= 50 else 15 if many and not large else 63,
    }
    return settings | {"force_col_wise": True, "deterministic": True, "seed": seed, "verbose": -1}


def _promising(target: Target, codes: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """The features most tied to the label, and the commonest. Every other one would only cost each split its time."""
    present = sp.csr_array((np.ones(codes.nnz, np.float32), codes.indices, codes.indptr), codes.shape).T
    wanted = (labels[:, None] == np.unique(labels) if target.classified else labels).astype(np.float32)
    counts = present.sum(1)
    tie = np.square(present @ ((wanted - wanted.mean(0)) / (wanted.std(0) + 1e-9))).sum(1) / (counts + 10)
    most = int(np.clip(len(labels) // 2, 200, _MOST_TREE_FEATURES))
    chosen = np.union1d(
        np.argsort(-tie, kind="stable")[: most * 2 // 3], np.argsort(-counts, kind="stable")[: most // 2]
    )
    return chosen[counts[chosen] >= 3]


@dataclass
class Trees:
    columns: np.ndarray
    """The coded features that are common enough to split on."""
    texts: list[Text]
    rounds: list[int]
    classified: bool

    def _design(self, flat: Flat) -> sp.csr_matrix:
        dense = sp.csr_array(np.hstack([flat.numbers, flat.totals]))
        return sp.csr_matrix(sp.hstack([flat.codes[:, self.columns], dense], format="csr"))

    def __post_init__(self) -> None:
        self._boosters: list[Any] = []

    def scores(self, flat: Flat) -> np.ndarray:
        import lightgbm

        self._boosters = self._boosters or [lightgbm.Booster(model_str=str(text)) for text in self.texts]
        design = self._design(flat)
        scores = np.column_stack([booster.predict(design, raw_score=True) for booster in self._boosters])
        return np.hstack([np.zeros_like(scores), scores]) if self.classified and scores.shape[1] == 1 else scores

    @classmethod
    def fit(cls, target: Target, seed: int, train: Labelled, check: Labelled | None, like: Self | None = None) -> Self:
        """Stops when the `check` rows no longer gain; or grows a little longer than an earlier fit on fewer rows."""
        import lightgbm

        model = cls(_promising(target, train[0].codes, train[1]), [], [], target.classified)
        design, held = model._design(train[0]), check and model._design(check[0])
        settings = _tree_settings(target, design.shape[0], design.shape[1], seed)
        for i, output in enumerate(_outputs(target, train[1])):
            data, more = lightgbm.Dataset(design, output, params=settings), {}
            if check:
                watched = lightgbm.Dataset(held, list(_outputs(target, check[1]))[i], reference=data)
                more = {
                    "valid_sets": [watched],
                    "callbacks": [lightgbm.early_stopping(int(2 / settings["learning_rate"]), verbose=False)],
                }
            booster = lightgbm.train(settings, data, round(like.rounds[i] * 1.15) if like else _MOST_ROUNDS, **more)  # type: ignore[arg-type]
            model.texts.append(Text(booster.model_to_string()))
            model.rounds.append(max(booster.best_iteration or booster.current_iteration(), 1))
        return model
