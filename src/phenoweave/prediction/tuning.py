"""A search over the network's settings, scored on held-out rows."""

from typing import Any

import numpy as np

from phenoweave.prediction.predictor import network_scores
from phenoweave.prediction.problem import Problem
from phenoweave.progress import track


def _suggest(trial: Any) -> dict[str, Any]:
    return {
        "n_components": trial.suggest_categorical("n_components", [32, 64, 128, 256]),
        "noise": trial.suggest_float("noise", 0.0, 0.5),
        "reconstruction": trial.suggest_float("reconstruction", 0.05, 10, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 3e-4, 1e-2, log=True),
        "weight_decay": trial.suggest_float("weight_decay", 0.01, 3, log=True),
        "dropout": trial.suggest_float("dropout", 0.0, 0.4),
    }


def tuned(problem: Problem, settings: dict[str, Any], trials: int) -> dict[str, Any]:
    """The best settings found, which are the given ones unless a trial beats them."""
    import optuna

    held = problem.folds[0]

    def loss(changes: dict[str, Any]) -> float:
        network = problem.network(**settings | changes).fit(problem.data, problem.network_labels, validation=held)
        scores = network_scores(network, problem.target, problem.data.take(held))
        return float(np.mean(problem.target.losses(scores, problem.labels[held])))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=problem.seed, n_startup_trials=5))
    for _ in track(range(trials), "Tuning"):
        trial = search.ask()
        search.tell(trial, loss(_suggest(trial)))
    return settings | search.best_params if search.best_value < loss({}) else settings
