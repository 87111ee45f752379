"""Describes and tests every column of a table across groups."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phenoweave.errors import PhenoweaveError, suggest
from phenoweave.stats.testing import Outcome, adjusted, counts_test, numbers_test, one_each


def _numbers(values: pd.Series, groups: pd.Series) -> Iterator[dict[str, Any]]:
    summary = values.groupby(groups, observed=False).agg(["count", "mean", "std", "median"])
    names = {"count": "n", "mean": "mean", "std": "sd", "median": "median"}
    yield {f"{name}_{group}": summary.loc[group, key] for group in summary.index for key, name in names.items()}


def _levels(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Of yes and no, only yes gets a row."""
    sizes, flags = table.sum(), set(table.index) == {0, 1}
    for level, counts in table.tail(1 if flags else len(table)).iterrows():
        columns = {"n": sizes, "count": counts, "percent": 100 * counts / sizes}
        yield {"level": str(level)} | {
            f"{name}_{group}": found[group] for group in table for name, found in columns.items()
        }


def _variable(
    values: pd.Series, groups: pd.Series, once: np.ndarray, **how: bool
) -> tuple[Outcome, list[dict[str, Any]]]:
    if pd.api.types.is_numeric_dtype(values) and not set(values.dropna().unique()) <= {0, 1}:
        values = values.astype(float)
        samples = [part.dropna().to_numpy() for _, part in values[once].groupby(groups[once], observed=True)]
        return numbers_test(samples, **how), list(_numbers(values, groups))
    outcome = counts_test(pd.crosstab(values[once], groups[once]).to_numpy(), **how)
    return outcome, list(_levels(pd.crosstab(values, groups).reindex(columns=groups.cat.categories, fill_value=0))) or [
        {}
    ]


def compare_groups(
    table: Any, by: str, *, test: str = "auto", subject: str | None = None, circular: Collection[str] = ()
) -> pd.DataFrame:
    """Descriptive statistics and a test for each column of a table, across the groups in the column `by`.

    Args:
        table: A pandas, Polars or Arrow table, or a dict of columns. Missing values are left out, and counted.
        by: The column of groups.
        test: "auto" is Pearson's chi-squared, exact where an expected count is under 5, and Kruskal-Wallis for
            numbers. "pearson" is the second paper's: chi-squared without a correction throughout, and ANOVA.
        subject: A column of ids, by default `subject_id` if there is one. Tests then use one row for each subject.
        circular: Columns that built the groups. They get an effect size and no p-value, except under "pearson".

    Returns:
        A row for each number or yes-no column, and for each level of any other: `variable`, `level`, the groups'
        `n_`, `count_`, `percent_`, `mean_`, `sd_` and `median_` columns, `missing`, `effect`, `test`, `p_value`,
        `q_value` (Benjamini-Hochberg) and `circular`. Small counts are not hidden here.
    """
    if test not in ("auto", "pearson"):
        raise PhenoweaveError(f"'{test}' is no test. Choose auto or pearson.")
    frame = pd.DataFrame(table) if isinstance(table, pd.DataFrame | dict) else pa.table(table).to_pandas()
    subject = subject or ("subject_id" if "subject_id" in frame else None)
    for name in (by, *circular, *([subject] if subject else [])):
        if name not in frame:
            raise PhenoweaveError(f"The table has no column '{name}'. {suggest(name, map(str, frame))}")
    frame = frame.reset_index(drop=True).replace([np.inf, -np.inf], np.nan)
    groups = frame[by].astype("category")
    once = one_each(pd.factorize(frame[subject])[0]) if subject else np.ones(len(frame), bool)
    names = [name for name in frame if name not in (by, subject, "episode_id")]
    pearson = test == "pearson"
    found = [
        _variable(frame[name], groups, once, pearson=pearson, tested=pearson or name not in circular) for name in names
    ]
    rows = [
        {"variable": name, "level": None}
        | row
        | {"missing": int((frame[name].isna() | groups.isna()).sum()), "effect": outcome.effect, "test": outcome.test}
        | {"p_value": outcome.p, "q_value": q, "circular": name in circular}
        for name, (outcome, described), q in zip(names, found, adjusted([outcome.p for outcome, _ in found]))
        for row in described
    ]
    result = pd.DataFrame(rows)
    last = [name for name in ("missing", "effect", "test", "p_value", "q_value", "circular") if name in result]
    return result[[*(name for name in result if name not in last), *last]]
