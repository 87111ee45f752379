"""Measures of predictions, as functions of row weights, so that a bootstrap sorts only once."""

from collections.abc import Callable

import numpy as np

from phenoweave.prediction.targets import Target

Measure = Callable[[np.ndarray], dict[str, float]]
MAIN = {"binary": "auroc", "multiclass": "accuracy", "multilabel": "macro_auroc", "regression": "r2"}


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(values @ weights / weights.sum())


def _ranking(positive: np.ndarray, chances: np.ndarray) -> Measure:
    levels, place = np.unique(-chances, return_inverse=True)
    cell, squared = 2 * place + positive, (chances - positive) ** 2

    def measure(weights: np.ndarray) -> dict[str, float]:
        misses, hits = np.bincount(cell, weights, 2 * len(levels)).reshape(-1, 2).T
        found, flagged = np.cumsum(hits), np.cumsum(hits + misses)
        return {
            "auroc": float(misses @ (found - hits / 2) / (found[-1] * misses.sum())),
            "auprc": float(hits @ (found / np.maximum(flagged, 1e-12)) / found[-1]),
            "brier": _mean(squared, weights),
        }

    return measure


def f1_scores(labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The F1 and the size of each class that occurs or is predicted."""
    width = max(labels.max(), predicted.max()) + 2
    labels = np.where(labels < 0, width - 1, labels)
    actual, guessed = np.bincount(labels, weights, width), np.bincount(predicted, weights, width)
    present = actual + guessed > 0
    return 2 * np.bincount(labels, weights * (labels == predicted), width)[present] / (actual + guessed)[
        present
    ], actual[present]


def measuring(target: Target, labels: np.ndarray, scores: np.ndarray) -> Measure:
    chances = target.chances(scores)
    if target.task == "binary":
        return _ranking(labels == 1, chances[:, 1])
    if target.task == "multiclass":
        predicted, losses = chances.argmax(1), target.losses(scores, labels)

        def classes(weights: np.ndarray) -> dict[str, float]:
            f1, sizes = f1_scores(labels, predicted, weights)
            found = {"accuracy": _mean(labels == predicted, weights), "macro_f1": float(f1.mean())}
            return found | {"weighted_f1": _mean(f1, sizes), "log_loss": _mean(losses, weights)}

        return classes
    if target.task == "multilabel":
        each = [_ranking(flags == 1, own) for flags, own in zip(labels.T, chances.T) if 0 < flags.mean() < 1]

        def flags(weights: np.ndarray) -> dict[str, float]:
            found = [measure(weights) for measure in each]
            return {
                f"macro_{name}": float(np.mean([one[name] for one in found] or [np.nan]))
                for name in ("auroc", "auprc", "brier")
            }

        return flags
    values, errors = labels[:, 0], (chances - labels)[:, 0]

    def numbers(weights: np.ndarray) -> dict[str, float]:
        squared, spread = _mean(errors**2, weights), _mean((values - _mean(values, weights)) ** 2, weights)
        return {
            "r2": float(1 - np.divide(squared, spread)),
            "rmse": squared**0.5,
            "mae": _mean(np.abs(errors), weights),
        }

    return numbers


def measured(target: Target, labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    with np.errstate(all="ignore"):
        return measuring(target, labels, scores)(np.ones(len(labels)))
