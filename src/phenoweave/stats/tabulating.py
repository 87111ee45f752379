"""Tables of variables by group, as findings for the disclosure gate. The tests of one report share one correction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phenoweave.stats.disclosure import Figure, Ledger, share
from phenoweave.stats.testing import Outcome, adjusted, counts_test, numbers_test, one_each


class Tabulator:
    """`groups` are masks that do not overlap. Each row of a table has a cell for each."""

    def __init__(self, ledger: Ledger, subjects: np.ndarray, pearson: bool = False) -> None:
        self.ledger, self.pearson, self.once = ledger, pearson, one_each(subjects)
        self._tests: list[tuple[float, dict[str, Any]]] = []

    def tested(
        self, outcome: Outcome, circular: bool, reveals: Sequence[Any] = (), rests_on: Sequence[Any] = ()
    ) -> dict[str, Any]:
        """The columns of a test. `q` is filled in by `finish`."""
        found = {"test": outcome.test, "circular": circular, "effect": Figure(outcome.effect, reveals, rests_on)}
        found |= {"p": Figure(outcome.p, reveals, rests_on), "q": None}
        self.note(outcome.p, circular, found)
        return found

    def note(self, p: float, circular: bool, row: dict[str, Any]) -> None:
        """Every test counts towards the correction, whether or not its row is shown."""
        if not circular:
            self._tests.append((p, row))

    def finish(self) -> None:
        for (_, row), q in zip(self._tests, adjusted([p for p, _ in self._tests])):
            if row:
                row["q"] = Figure(q, row["p"].reveals, row["p"].rests_on)

    def outcome(self, table: np.ndarray, circular: bool) -> Outcome:
        return counts_test(table, self.pearson, self.pearson or not circular)

    def levels(
        self, name: str, levels: Mapping[str, np.ndarray], groups: Sequence[np.ndarray], circular: bool | None
    ) -> list[dict[str, Any]]:
        """A row for each level; the first carries the test, unless `circular` is None. One level is a yes or no."""
        masks = list(levels.values())
        counts = self.ledger.cross(groups, masks)
        sizes = [self.ledger.rows(group) for group in groups]
        rows: list[dict[str, Any]] = [
            {
                "variable": name,
                "level": level,
                "cells": [{"count": n, "share": share(n, size)} for n, size in zip(own, sizes)],
            }
            for level, own in zip(levels, counts)
        ]
        if circular is not None:
            known = (
                [mask for level, mask in levels.items() if level != "Missing"]
                if len(masks) > 1
                else [masks[0], ~masks[0]]
            )
            table = np.array(
                [[np.count_nonzero(self.once & group & mask) for group in groups] for mask in known]
            ).reshape(-1, len(groups))
            row = self.tested(self.outcome(table, circular), circular, [n for own in counts for n in own])
            row.update(rows[0])
            rows[0] = row
        return rows

    def numbers(
        self,
        name: str,
        values: np.ndarray,
        groups: Sequence[np.ndarray],
        circular: bool | None,
        capped: float | None = None,
    ) -> dict[str, Any]:
        """Values at `capped` stand for that or more, and stay out of the mean."""
        given, cells, basis = np.isfinite(values), [], []
        for group in groups:
            exact = group & given & (values != capped)
            counts = [self.ledger.rows(group & given), self.ledger.rows(exact)]
            quartiles = np.quantile(values[group & given], [0.25, 0.5, 0.75]) if counts[0].value else [np.nan] * 3
            moments = (values[exact].mean(), values[exact].std(ddof=1)) if counts[1].value > 1 else (np.nan, np.nan)
            names = ("lower", "median", "upper", "mean", "sd")
            cells.append({key: Figure(value, rests_on=counts) for key, value in zip(names, (*quartiles, *moments))})
            basis.append(counts[0])
        row: dict[str, Any] = {}
        if circular is not None:
            samples = [values[self.once & group & given] for group in groups]
            row = self.tested(
                numbers_test(samples, self.pearson, self.pearson or not circular), circular, rests_on=basis
            )
        row.update(variable=name, level=None, cells=cells)
        return row
