"""What became of each subtype, counted from the end of the window that its features came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phenoweave.stats import SMALLEST
from phenoweave.stats.disclosure import Figure
from phenoweave.stats.survival import log_rank, surviving
from phenoweave.stats.tabulating import Tabulator
from phenoweave.stats.testing import NOT_TESTABLE, Outcome

_MOST_STEPS = 12


def _steps(times: np.ndarray, died: np.ndarray) -> list[float]:
    """Whole days, with enough deaths between any two and enough people still at risk after the last."""
    deaths, found, counted = np.sort(times[died]), [], 0
    stride = max(SMALLEST, len(deaths) // _MOST_STEPS)
    while counted + stride <= len(deaths):
        day = float(np.ceil(deaths[counted + stride - 1]))
        counted = int(np.searchsorted(deaths, day, side="right"))
        if (times > day).sum() >= SMALLEST:
            found.append(day)
    return found


def survival(
    tabulator: Tabulator, groups: Sequence[np.ndarray], times: np.ndarray, died: np.ndarray
) -> dict[str, Any] | None:
    """`times` are days to death or to the end of follow-up, and NaN for those who were no longer at risk."""
    ledger, at_risk = tabulator.ledger, np.isfinite(times) & tabulator.once
    if ledger.is_few(at_risk & died):
        return None
    lines = []
    for group in groups:
        rows = group & at_risk
        days = _steps(times[rows], died[rows])
        so_far = [ledger.divide(rows, [died & (times <= day)], worth=0.3)[0] for day in days]
        shares = surviving(times[rows], died[rows], np.array(days))
        lines.append(
            [
                {"day": Figure(day), "surviving": Figure(value, (count,))}
                for day, value, count in zip(days, shares, so_far)
            ]
        )
    p = log_rank(times[at_risk], died[at_risk], np.select(list(groups), range(len(groups)))[at_risk])
    test = tabulator.tested(
        Outcome("Log-rank" if np.isfinite(p) else NOT_TESTABLE, p), False, rests_on=[ledger.rows(at_risk & died)]
    )
    test["lines"] = lines
    return test
