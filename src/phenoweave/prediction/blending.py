"""One calibrated score from several: a weight for each method and a shift for each class, fitted on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from phenoweave.prediction.targets import Target

_PULL = 2.0
"""Towards equal weights and no shift, in nats. It matters only with few rows."""
_LEAST = 0.01


@dataclass
class Blend:
    weights: dict[str, float]
    shift: np.ndarray

    def __call__(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        return sum((weight * scores[name] for name, weight in self.weights.items()), self.shift)

    @classmethod
    def fit(cls, target: Target, scores: Mapping[str, np.ndarray], labels: np.ndarray) -> Self:
        stack = np.stack(list(scores.values()))
        centre = stack.mean(1, keepdims=True)
        unit = float(labels.std()) or 1.0 if target.task == "regression" else 1.0
        count, width = len(stack), stack.shape[2]
        wanted = np.eye(width)[labels] if target.classified else labels / unit
        varying, start = (stack - centre) / unit, np.append(np.full(count, 1 / count), centre.mean(0)[0] / unit)
        pull = np.append(np.full(count, _PULL), np.full(width, _PULL / 4))

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            blended = np.tensordot(point[:count], varying, 1) + point[count:]
            excess = target.chances(blended) - wanted
            loss = target.losses(blended, labels if target.classified else wanted).sum() + pull @ (point - start) ** 2
            gradient = np.append(np.tensordot(varying, excess, 2), excess.sum(0)) + 2 * pull * (point - start)
            return loss / len(labels), gradient / len(labels)

        bounds = [(_LEAST, None)] * count + [(None, None)] * width
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-7}).x
        return cls(
            dict(zip(scores, found[:count].tolist())),
            found[count:] * unit - np.tensordot(found[:count], centre[:, 0], 1),
        )
