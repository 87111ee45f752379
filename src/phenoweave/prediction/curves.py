"""ROC, precision-recall, calibration and decision curves, from bins that are each too large to give anyone away."""

from typing import Any

import numpy as np

from phenoweave.stats import SMALLEST
from phenoweave.stats.disclosure import Figure, Ledger, share

_MOST_BINS = 25
_POINT = 0.2
"""A point of a curve is worth less than a cell of a table."""


def _cuts(chances: np.ndarray, positive: np.ndarray) -> list[float]:
    """Round thresholds, from the top, with enough of both classes between any two and below the last."""
    candidates = np.unique([float(f"{value:.2g}") for value in np.quantile(chances, np.linspace(0, 1, 400))])[::-1]
    hits, misses = (
        len(own) - np.searchsorted(np.sort(own), candidates) for own in (chances[positive], chances[~positive])
    )
    totals, cuts, last = np.array([positive.sum(), (~positive).sum()]), [], np.zeros(2)
    for cut, above in zip(candidates, np.column_stack([hits, misses])):
        if min(*(above - last), *(totals - above)) >= SMALLEST and ((above - last) / totals).sum() >= 2 / _MOST_BINS:
            cuts.append(float(cut))
            last = above
    return cuts


def ranking_curve(ledger: Ledger, rows: np.ndarray, chances: np.ndarray, positive: np.ndarray) -> list[dict[str, Any]]:
    cases, others, everyone = ledger.rows(rows & positive), ledger.rows(rows & ~positive), ledger.rows(rows)
    points = []
    for cut in _cuts(chances[rows], positive[rows]):
        (hit, false), _ = ledger.cross([rows & positive, rows & ~positive], [chances >= cut, ~(chances >= cut)], _POINT)
        odds = cut / max(1 - cut, 1e-9)
        points.append(
            {
                "threshold": Figure(cut),
                "sensitivity": share(hit, cases),
                "false_positive_rate": share(false, others),
                "precision": Figure(hit.value / (hit.value + false.value), (hit, false)),
                "net_benefit": Figure((hit.value - false.value * odds) / everyone.value, (hit, false, everyone)),
                "net_benefit_of_all": Figure((cases.value - others.value * odds) / everyone.value, (cases, others)),
            }
        )
    return points


def calibration(ledger: Ledger, rows: np.ndarray, chances: np.ndarray, positive: np.ndarray) -> list[dict[str, Any]]:
    place = np.searchsorted(sorted(_cuts(chances[rows], positive[rows])[::2]), chances, side="right")
    bins = [rows & (place == i) for i in np.unique(place[rows])]
    hits = ledger.cross(bins, [positive, ~positive], _POINT)[0]
    return [
        {
            "predicted": Figure(chances[own].mean(), rests_on=[ledger.rows(own)]),
            "observed": share(hit, ledger.rows(own)),
        }
        for own, hit in zip(bins, hits)
    ]


def numeric_calibration(
    ledger: Ledger, rows: np.ndarray, predicted: np.ndarray, values: np.ndarray
) -> list[dict[str, Any]]:
    count = int(np.clip(rows.sum() // (2 * SMALLEST), 1, 10))
    place = np.searchsorted(np.quantile(predicted[rows], np.arange(1, count) / count), predicted)
    bins = [rows & (place == i) for i in np.unique(place[rows])]
    return [
        {
            name: Figure(found[own].mean(), rests_on=[ledger.rows(own)])
            for name, found in (("predicted", predicted), ("observed", values))
        }
        for own in bins
    ]
