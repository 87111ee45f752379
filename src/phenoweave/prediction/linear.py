"""Logistic or ridge regression, on the same views and graph as the network."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from phenoweave.models.inputs import Rows, softened
from phenoweave.prediction.flat import Flat, Labelled, outputs
from phenoweave.prediction.targets import Target

_STRENGTHS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_CERTAIN = 12.0
_UNIT_LENGTH_SCALE = 30.0
"""Rows of TF-IDF have length one, and want a far weaker penalty than counts."""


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
    for i, output in enumerate(outputs(target, labels)):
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
