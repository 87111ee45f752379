"""LightGBM, on the same views and graph as the network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from phenoweave.models.recipes import LARGE
from phenoweave.prediction.flat import Flat, Labelled, outputs
from phenoweave.prediction.targets import Target
from phenoweave.storage import Text

_MOST_FEATURES = 1_500
"""Twice that for many classes."""
_MOST_ROUNDS = 3_000


def subject_weights(subjects: np.ndarray) -> np.ndarray:
    """One person's episodes resemble each other, so together they count for less than as many people."""
    weights = np.bincount(subjects)[subjects] ** -0.3
    return weights / weights.mean()


def _tree_settings(target: Target, rows: int, features: int, seed: int, bold: bool) -> dict[str, Any]:
    many, large = target.task == "multiclass", rows >= LARGE
    settings: dict[str, Any] = {
        "objective": "multiclass" if many else "regression" if target.task == "regression" else "binary",
        "num_class": len(target.classes) if many else 1,
        "learning_rate": (0.2 if large else 0.1) if many else (0.1 if large else 0.04),
        "num_leaves": 31 if large else 8,
        "feature_fraction": float(np.clip(30 / features, 0.15 if many else 0.25, 1)),
        "min_data_in_leaf": 20 if large else int(np.clip(rows // 200, 3, 20)),
        "lambda_l2": 5 if many else 20 if large else float(np.clip(rows / 200, 1, 20)),
        "extra_trees": features > 50,
        "max_bin": 255 if features <= 50 else 15 if many and not large else 63,
    }
    if bold:
        settings["feature_fraction"] = min(1, 2 * settings["feature_fraction"])
        settings["lambda_l2"] /= 3
        settings["min_data_in_leaf"] = max(3, settings["min_data_in_leaf"] // 2)
    return settings | {"force_col_wise": True, "deterministic": True, "seed": seed, "verbose": -1}


def _promising(target: Target, codes: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """The features most tied to the label, and the commonest. Every other one would only cost each split its time."""
    present = sp.csr_array((np.ones(codes.nnz, np.float32), codes.indices, codes.indptr), codes.shape).T
    wanted = (labels[:, None] == np.unique(labels) if target.classified else labels).astype(np.float32)
    counts = present.sum(1)
    tie = np.square(present @ ((wanted - wanted.mean(0)) / (wanted.std(0) + 1e-9))).sum(1) / (counts + 10)
    most = int(np.clip(len(labels) // 2, 200, _MOST_FEATURES * (2 if target.task == "multiclass" else 1)))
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
    bold: bool = False
    """Grown with more features in each tree, and smaller leaves."""

    def _design(self, flat: Flat) -> sp.csr_matrix:
        dense = sp.csr_array(np.hstack([flat.numbers, flat.totals]))
        return sp.csr_matrix(sp.hstack([flat.codes[:, self.columns], dense], format="csr"))

    def __post_init__(self) -> None:
        self._boosters: list[Any] = []

    def is_cheap(self, flat: Flat) -> bool:
        """The time to grow them follows the cells, and rounds times rows times features."""
        work = sum(self.rounds) * len(flat.numbers) * (len(self.columns) + flat.numbers.shape[1])
        return flat.cells < 1e7 and work < 2e10

    def scores(self, flat: Flat) -> np.ndarray:
        import lightgbm

        self._boosters = self._boosters or [lightgbm.Booster(model_str=str(text)) for text in self.texts]
        design = self._design(flat)
        scores = np.column_stack([booster.predict(design, raw_score=True) for booster in self._boosters])
        return np.hstack([np.zeros_like(scores), scores]) if self.classified and scores.shape[1] == 1 else scores

    @classmethod
    def fit(
        cls,
        target: Target,
        seed: int,
        train: Labelled,
        weights: np.ndarray,
        check: Labelled | None,
        like: Self | None = None,
        bold: bool = False,
    ) -> Self:
        """Stops when the `check` rows no longer gain; or grows a little longer than an earlier fit on fewer rows."""
        import lightgbm

        model = cls(_promising(target, train[0].codes, train[1]), [], [], target.classified, bold)
        design, held = model._design(train[0]), check and model._design(check[0])
        settings = _tree_settings(target, design.shape[0], design.shape[1], seed, bold)
        for i, output in enumerate(outputs(target, train[1])):
            data, more = lightgbm.Dataset(design, output, weight=weights, params=settings), {}
            if check:
                watched = lightgbm.Dataset(held, list(outputs(target, check[1]))[i], reference=data)
                more = {
                    "valid_sets": [watched],
                    "callbacks": [lightgbm.early_stopping(int(2 / settings["learning_rate"]), verbose=False)],
                }
            booster = lightgbm.train(settings, data, round(like.rounds[i] * 1.15) if like else _MOST_ROUNDS, **more)  # type: ignore[arg-type]
            model.texts.append(Text(booster.model_to_string()))
            model.rounds.append(max(booster.best_iteration or booster.current_iteration(), 1))
        return model
