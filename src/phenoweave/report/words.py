"""Disclosed numbers and names, in words. None is a number that is hidden or undefined."""

from typing import Any

HIDDEN = "–"
METHODS = {"blend": "Blend", "dcmf": "Supervised DCMF", "lightgbm": "LightGBM", "logistic": "Logistic regression"}
METRICS = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "brier": "Brier score",
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
    "log_loss": "Log loss",
    "macro_auroc": "Macro AUROC",
    "macro_auprc": "Macro AUPRC",
    "macro_brier": "Macro Brier score",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
}


def count(value: int | float | None) -> str:
    return HIDDEN if value is None else f"{value:,.0f}"


def percent(value: float | None) -> str:
    return HIDDEN if value is None else f"{value:.1%}"


def number(value: float | None, places: int = 3) -> str:
    return HIDDEN if value is None else f"{value:,.{places}f}".replace("-", "−")


def brief(value: float | None) -> str:
    return HIDDEN if value is None else f"{float(f'{value:.3g}'):,g}"


def p_value(value: float | None) -> str:
    return (
        HIDDEN if value is None else "<0.0001" if value < 1e-4 else f"{value:.4f}" if value < 0.01 else f"{value:.3f}"
    )


def estimate(found: dict[str, Any]) -> str:
    if found["value"] is None:
        return HIDDEN
    return f"{number(found['value'])} ({number(found['low'])} to {number(found['high'])})"


def some(value: int | None, noun: str) -> str:
    return f"an undisclosed number of {noun}" if value is None else f"{value:,} {noun}"


def title(name: str) -> str:
    text = name.replace("_", " ")
    return text[:1].upper() + text[1:]


def series(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def method(name: str, task: str) -> str:
    return "Ridge regression" if (name, task) == ("logistic", "regression") else METHODS[name]
