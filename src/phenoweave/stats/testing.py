"""Tests of differences between groups, and control of false discoveries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

NOT_TESTABLE = "Not testable"
_DRAWS = 20_000


class Outcome(NamedTuple):
    test: str
    p: float = np.nan
    effect: float = np.nan
    """Cramér's V for counts; for numbers, the correlation ratio."""


def counts_test(table: np.ndarray, pearson: bool = False, tested: bool = True) -> Outcome:
    """Levels by groups. The test is exact where an expected count is under 5, unless `pearson` insists."""
    table = table[table.sum(1) > 0][:, table.sum(0) > 0]
    if min(table.shape) < 2:
        return Outcome(NOT_TESTABLE)
    expected = np.outer(table.sum(1), table.sum(0) / table.sum())
    statistic = ((table - expected) ** 2 / expected).sum()
    effect = float(np.sqrt(statistic / table.sum() / (min(table.shape) - 1)))
    if not tested:
        return Outcome("None: circular", effect=effect)
    if pearson or expected.min() >= 5:
        return Outcome("Pearson", float(stats.chi2.sf(statistic, (table.shape[0] - 1) * (table.shape[1] - 1))), effect)
    if table.shape == (2, 2):
        return Outcome("Fisher", float(stats.fisher_exact(table).pvalue), effect)
    tables = stats.random_table(table.sum(1), table.sum(0), seed=0)
    rounds = (tables.rvs(_DRAWS // 20) for _ in range(20))
    beyond = drawn = 0
    for draws in rounds:
        beyond += (((draws - expected) ** 2 / expected).sum((1, 2)) >= statistic - 1e-9).sum()
        drawn += len(draws)
        if beyond >= 100:
            break
    return Outcome("Exact, Monte Carlo", float((beyond + 1) / (drawn + 1)), effect)


def explained_share(groups: Sequence[np.ndarray]) -> float:
    """The share of the variance that lies between groups."""
    every = np.concatenate(groups)
    return float(
        sum(len(g) * (g.mean() - every.mean()) ** 2 for g in groups if len(g)) / max(every.var() * len(every), 1e-300)
    )


def numbers_test(groups: Sequence[np.ndarray], pearson: bool = False, tested: bool = True) -> Outcome:
    groups = [group for group in groups if len(group)]
    if len(groups) < 2 or np.ptp(np.concatenate(groups)) == 0 or sum(map(len, groups)) <= len(groups):
        return Outcome(NOT_TESTABLE)
    effect = explained_share(groups) ** 0.5
    if not tested:
        return Outcome("None: circular", effect=effect)
    name, test = ("ANOVA", stats.f_oneway) if pearson else ("Kruskal-Wallis", stats.kruskal)
    return Outcome(name, float(test(*groups).pvalue), effect)


def adjusted(p_values: Sequence[float]) -> np.ndarray:
    """Benjamini-Hochberg q-values; NaN where there was no test."""
    values = np.array(p_values, float)
    if (tested := ~np.isnan(values)).any():
        values[tested] = stats.false_discovery_control(np.clip(values[tested], 0, 1))
    return values


def one_each(subjects: np.ndarray) -> np.ndarray:
    """A mask of one row for each subject, drawn with a fixed seed."""
    order = np.random.default_rng(0).permutation(len(subjects))
    mask = np.zeros(len(subjects), bool)
    mask[order[np.unique(subjects[order], return_index=True)[1]]] = True
    return mask
