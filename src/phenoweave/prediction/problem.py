"""What is to be learned: the training and validation rows, and nothing of the test rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phenoweave.collection import Collection
from phenoweave.models.recipes import FEW_LABELS
from phenoweave.models.supervised import DCMFClassifier, DCMFRegressor, Supervised
from phenoweave.prediction.targets import Target

FOLDS = 5


@dataclass
class Problem:
    data: Collection
    target: Target
    labels: np.ndarray
    subjects: np.ndarray
    validation: np.ndarray
    seed: int
    device: str
    balanced: bool = False
    """The training rows were sampled, so only the validation rows have the true prevalence."""

    @cached_property
    def given(self) -> np.ndarray:
        return self.target.given(self.labels)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """Masks of the rows to hold out: the validation rows or, with few labels or none of those, folds by subject."""
        held, many = self.given & self.validation, self.given.sum() >= FEW_LABELS
        trained = np.unique(self.labels[self.given & ~held])
        if many and held.sum() >= 200 and len(trained) > 1:
            return [held]
        rows = np.flatnonzero(self.given)
        subjects, index = np.unique(self.subjects[rows], return_inverse=True)
        # Subjects are dealt out in order of their rarest class, so that every fold gets its share of it.
        rarity = np.zeros(len(subjects))
        if self.target.classified:
            np.maximum.at(rarity, index, 1 / np.bincount(self.labels[rows])[self.labels[rows]])
        fold = np.full(len(self.labels), -1)
        fold[rows] = (
            np.argsort(np.lexsort((np.random.default_rng(self.seed).random(len(subjects)), rarity)))[index] % FOLDS
        )
        return [fold == i for i in range(1 if many else FOLDS)]

    @property
    def network_labels(self) -> np.ndarray:
        return np.where(self.given, self.labels, np.nan) if self.target.classified else self.labels

    def network(self, offset: int = 0, **settings: Any) -> Supervised:
        kind = DCMFRegressor if self.target.task == "regression" else DCMFClassifier
        return kind(device=self.device, random_state=self.seed + offset, validation_fraction=0, **settings)
