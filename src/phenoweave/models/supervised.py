"""Supervised DCMF: one more layer on the labelled entity's bottleneck."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from phenoweave.errors import PhenoweaveError
from phenoweave.models.dcmf import DeepFactorization
from phenoweave.models.neural import Trainer
from phenoweave.models.nn import runtime
from phenoweave.models.nn.networks import Head
from phenoweave.models.recipes import LARGE, for_labels

_STEPS = (200, 600)
_FEWEST_TO_HOLD_OUT = 200
_MOST_ROWS_SEEN = 4_000_000


class Supervised(DeepFactorization):
    @abstractmethod
    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, str, np.ndarray]:
        """The labels as the head takes them, its task, and its starting bias."""

    def fit(
        self,
        X: Any,
        y: Any,
        validation: Any = None,
        start: DeepFactorization | None = None,
        stop_after: int | None = None,
    ) -> Self:
        """Learn from labels. A row whose label is None or NaN still teaches the representation.

        Args:
            X: A Collection, or one array, sparse matrix or data frame.
            y: A label for each of the entity's rows, in the order of `X.ids`.
            validation: A mask of the rows to hold out for early stopping, in place of `validation_fraction`.
            start: A DCMF of the same settings, fitted on the same matrices, to go on from in place of pretraining.
            stop_after: End after this epoch, such as an earlier fit's `n_iter_`.
        """
        if y is None:
            raise PhenoweaveError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        data, entity = self._training_data(X)
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y, object if _mixes_text_and_nan(y) else None)
        if y.ndim not in (1, 2) or len(y) != data.sizes[entity]:
            raise PhenoweaveError(
                f"y has the shape {y.shape}, but there are {data.sizes[entity]} rows. Give a label for each."
            )
        labels, task, bias = self._encode(y)
        given = labels >= 0 if task == "classes" else ~np.isnan(labels).all(1)
        trainer = self._trainer(data, entity, start.inputs_ if start else None, **for_labels(given.sum(), len(bias)))
        held = self._held_out(given, validation, trainer.seed)
        rows = self._pretrain(trainer, given, held, start)

        network, feed = trainer.network, trainer.feeds[0]
        with runtime.seeded(trainer.seed):
            head = network.head = Head(network.entities[0].size, len(bias), task).to(feed.device)  # type: ignore[arg-type]
        head.layer.weight.data *= 0.1
        head.layer.bias.data.copy_(torch.from_numpy(bias))
        network.labels, network.labelled = torch.from_numpy(labels).to(feed.device), int(given[rows].sum())

        def score() -> float:
            network.eval()
            scores = feed.apply(lambda batch: head(network.entities[0](batch)), np.flatnonzero(held), shared=True)
            return head.loss(torch.from_numpy(scores), torch.from_numpy(labels[held])).item()

        epochs = _fewest_epochs(len(rows), len(feed.rows.inputs.origins()), len(bias)) if trainer.recipe.pooled else 4
        schedule = trainer.recipe.schedule(
            len(rows), int(np.clip(len(rows) // 2, *_STEPS)), epochs, trainer.recipe.epochs
        )
        patient = trainer.recipe.pooled and len(rows) >= LARGE and not trainer.recipe.epochs
        schedule = replace(
            schedule, epochs=max(schedule.epochs, stop_after or 0), stop_after=stop_after, patient=patient
        )
        self.loss_curve_ = trainer.run(rows, schedule, "Supervised DCMF", score if held.any() else None)
        self.n_iter_ = len(self.loss_curve_)
        self._keep(trainer)
        return self

    def _held_out(self, given: np.ndarray, validation: Any, seed: int) -> np.ndarray:
        if validation is None:
            share = self.validation_fraction * (given.sum() >= _FEWEST_TO_HOLD_OUT)
            return given & (np.random.default_rng(seed).random(len(given)) < share)
        if np.shape(validation) != given.shape or not (given & ~np.asarray(validation, bool)).any():
            raise PhenoweaveError("`validation` must be a mask over all rows that leaves some labels to train on.")
        return given & np.asarray(validation, bool)

    def _pretrain(
        self, trainer: Trainer, given: np.ndarray, held: np.ndarray, start: DeepFactorization | None
    ) -> np.ndarray:
        """Returns the rows to go on with: just the labelled ones, once the others have taught what they can."""
        recipe, rows = trainer.recipe, np.flatnonzero(~held)
        if start:
            trainer.network.entities[0].load_state_dict(start.network_.entities[0].state_dict(), strict=False)
        elif recipe.pretrain_epochs or (recipe.pretrain_epochs is None and mostly_unlabelled(given)):
            trainer.pretrain_autoencoders(rows, recipe.pretrain_epochs)
        else:
            return rows
        return rows[given[rows]] if recipe.pooled else rows

    def _scores(self, X: Any) -> np.ndarray:
        feed, network = self._feed(X), self.network_
        return feed.apply(lambda batch: network.head(network.entities[0](batch))).astype(float)  # type: ignore[misc]


def _fewest_epochs(rows: int, features: int, outputs: int) -> int:
    """The more rows there are for each feature, the longer the network can train before it learns them by heart."""
    epochs = round(1.3 * (rows / max(features, 1)) ** 0.6)
    if rows < LARGE:
        return int(np.clip(epochs, 4, 12))
    return int(np.clip(_MOST_ROWS_SEEN // rows, 2, 20 if outputs > 2 else np.clip(epochs, 6, 12)))


def mostly_unlabelled(given: np.ndarray) -> bool:
    return bool(given.mean() < 0.5)


def _mixes_text_and_nan(y: Any) -> bool:
    """NumPy would turn such a NaN into the class "nan"."""
    return isinstance(y, list) and any(isinstance(v, str) for v in y) and any(isinstance(v, float) for v in y)


def _numbers(y: np.ndarray) -> np.ndarray:
    try:
        values = np.where(pd.isna(y), np.nan, y).astype(float).reshape(len(y), -1)
    except (TypeError, ValueError):
        raise PhenoweaveError("y must hold numbers. Use DCMFClassifier with one column for named classes.") from None
    if np.isinf(values).any() or np.isnan(values).all(0).any():
        raise PhenoweaveError("Input y contains infinity, or only NaN. Give finite labels for at least some rows.")
    return values


class DCMFClassifier(ClassifierMixin, Supervised):
    """Two or more classes, or several columns of 0 and 1. See `DeepFactorization` for the settings."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, str, np.ndarray]:
        if y.ndim == 2 and y.shape[1] > 1:
            flags = _numbers(y)
            if not np.isin(flags[~np.isnan(flags)], (0, 1)).all():
                raise PhenoweaveError("Several columns of labels must hold only 0 and 1.")
            self.classes_ = np.arange(y.shape[1])
            share = np.clip(np.nanmean(flags, 0), 1e-3, 1 - 1e-3)
            return flags.astype(np.float32), "flags", np.log(share / (1 - share))
        y = column_or_1d(y, warn=True) if y.ndim == 2 else y
        given = ~pd.isna(y)
        known = np.array(y[given].tolist()) if y.dtype == object and not given.all() else y[given]
        if known.dtype.kind == "f":
            _numbers(y)
        check_classification_targets(known)
        self.classes_, found, counts = np.unique(known, return_inverse=True, return_counts=True)
        if len(self.classes_) < 2:
            raise PhenoweaveError(f"y has {len(self.classes_)} class; a classifier needs more than one class.")
        labels = np.full(len(y), -1)
        labels[given] = found
        return labels, "classes", np.log(counts / counts.sum())

    @property
    def _multilabel(self) -> bool:
        return bool(self.network_.head and self.network_.head.task == "flags")

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chance of each of `classes_`, or of each label."""
        scores = self._scores(X)
        return expit(scores) if self._multilabel else softmax(scores, 1)

    def predict(self, X: Any) -> np.ndarray:
        chances = self.predict_proba(X)
        return (chances > 0.5).astype(int) if self._multilabel else self.classes_[chances.argmax(1)]

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | {"classes": self.classes_}

    def _restore(self, learned: dict[str, Any]) -> None:
        super()._restore(learned)
        self.classes_ = learned["classes"]


class DCMFRegressor(RegressorMixin, Supervised):
    """One or several columns of numbers. See `DeepFactorization` for the settings."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _encode(self, y: np.ndarray) -> tuple[np.ndarray, str, np.ndarray]:
        values = _numbers(y)
        centre, scale = np.nanmean(values, 0), np.nanstd(values, 0)
        self.target_ = {"centre": centre, "scale": np.where(scale > 0, scale, 1), "flat": y.ndim == 1}
        return ((values - centre) / self.target_["scale"]).astype(np.float32), "values", np.zeros(len(centre))

    def predict(self, X: Any) -> np.ndarray:
        values = self._scores(X) * self.target_["scale"] + self.target_["centre"]
        return values[:, 0] if self.target_["flat"] else values

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | {"target": self.target_}

    def _restore(self, learned: dict[str, Any]) -> None:
        super()._restore(learned)
        self.target_ = learned["target"]
