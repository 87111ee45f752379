"""ROC, precision-recall, calibration and decision curves, from bins that are each too large to give anyone away."""

from typing import Any

import numpy as np

from phenoweave.stats import SMALLEST
from phenoweave.stats.disclosure import Figure, Ledger, share

_MOST_BINS = 25


def _cuts(chances: np.ndarray, positive: np.ndarray, threshold: float | None) -> list[float]:
    """Round values, from the top, with enough of both classes between any two, and between each and the `threshold`."""
    candidates = np.unique([float(f"{value:.2g}") for value in np.quantile(chances, np.linspace(0, 1, 400))])[::-1]
    sides = np.sort(chances[positive]), np.sort(chances[~positive])

    def above(cut: float) -> np.ndarray:
        return np.array([len(side) - np.searchsorted(side, cut) for side in sides])

    totals, cuts, last = above(-np.inf), [], np.zeros(2)
    fixed = [totals] if threshold is None else [totals, above(threshold)]
    for cut in candidates:
        counts = above(cut)
        roomy = all(np.abs(counts - other).min() >= SMALLEST for other in (last, *fixed))
        if roomy and ((counts - last) / totals).sum() >= 2 / _MOST_BINS:
            cuts.append(float(cut))
            last = counts
    return cuts


def ranking_curve(
    ledger: Ledger, rows: np.ndarray, chances: np.ndarray, positive: np.ndarray, threshold: float | None
) -> list[dict[str, Any]]:
    cases, others, everyone = ledger.rows(rows & positive), ledger.rows(rows & ~positive), ledger.rows(rows)
    points = []
    for cut in sorted(
        _cuts(chances[rows], positive[rows], threshold) + ([] if threshold is None else [threshold]), reverse=True
    ):
        flagged = [rows & side & (chances >= cut) for side in (positive, ~positive)]
        hit, false = (
            ledger.rows(own) if cut == threshold else ledger.part(whole, own.sum(), 0.2)
            for own, whole in zip(flagged, (cases, others))
        )
        odds = cut / max(1 - cut, 1e-9)
        points.append(
            {
                "threshold": Figure(cut),
                "sensitivity": share(hit, cases),
                "false_positive_rate": share(false, others),
                "precision": Figure(hit.value / max(hit.value + false.value, 1), (hit, false)),
                "net_benefit": Figure((hit.value - false.value * odds) / everyone.value, (hit, false, everyone)),
                "net_benefit_of_all": Figure((cases.value - others.value * odds) / everyone.value, (cases, others)),
            }
        )
    return points


def calibration(
    ledger: Ledger, rows: np.ndarray, chances: np.ndarray, positive: np.ndarray, threshold: float | None = None
) -> list[dict[str, Any]]:
    cuts = _cuts(chances[rows], positive[rows], threshold)
    place = np.searchsorted(sorted(cuts[:: 1 + len(cuts) // 12]), chances, side="right")
    bins = [rows & (place == i) for i in np.unique(place[rows])]
    sizes = [ledger.count(own.sum(), 0.2) for own in bins]
    hits = [ledger.part(size, (own & positive).sum(), 0.2) for own, size in zip(bins, sizes)]
    ledger.relate(ledger.rows(rows), sizes)
    ledger.relate(ledger.rows(rows & positive), hits)
    return [
        {"predicted": Figure(chances[own].mean(), rests_on=[size]), "observed": share(hit, size)}
        for own, size, hit in zip(bins, sizes, hits)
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
