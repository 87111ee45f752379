"""How good the predictions are, as findings for the disclosure gate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phenoweave.prediction import curves
from phenoweave.prediction.metrics import MAIN, measured, measuring
from phenoweave.prediction.targets import Target
from phenoweave.stats.disclosure import Count, Figure, Ledger, share
from phenoweave.stats.intervals import interval, resampled


@dataclass
class Evaluation:
    """All arrays cover the whole cohort; `rows` masks the labelled episodes to judge by."""

    ledger: Ledger
    target: Target
    labels: np.ndarray
    scores: dict[str, np.ndarray]
    chosen: str
    threshold: float
    rows: np.ndarray
    subjects: np.ndarray
    seed: int

    @cached_property
    def chances(self) -> np.ndarray:
        return self.target.chances(self.scores[self.chosen])

    def basis(self, rows: np.ndarray) -> list[Count]:
        """The counts that a measure on these rows rests on."""
        if self.target.task != "binary":
            return [self.ledger.rows(rows)]
        return self.ledger.divide(rows, [self.labels == 1, self.labels != 1], worth=3)

    def figure(self, name: str, value: float, rows: np.ndarray) -> Figure:
        """An accuracy gives back the number of wrong answers."""
        if name != "accuracy":
            return Figure(value, rests_on=self.basis(rows))
        everyone = self.ledger.rows(rows)
        return Figure(value, (self.ledger.part(everyone, round(value * everyone.value)),), (everyone,))

    def _intervals(self, rows: np.ndarray, methods: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each method's measures, and the paired difference of the first from each other in the main one."""
        labels, main = self.labels[rows], MAIN[self.target.task]
        measures = [measuring(self.target, labels, self.scores[method][rows]) for method in methods]
        values = [measured(self.target, labels, self.scores[method][rows]) for method in methods]
        draws = resampled(
            lambda w: [v for measure in measures for v in measure(w).values()], self.subjects[rows], self.seed
        )
        draws = draws.reshape(len(draws), len(methods), -1)

        def described(value: Figure, sample: np.ndarray) -> dict[str, Figure]:
            low, high = (Figure(end, value.reveals, value.rests_on) for end in interval(sample))
            return {"value": value, "low": low, "high": high}

        found = {
            method: {
                name: described(self.figure(name, value, rows), draws[:, i, j])
                for j, (name, value) in enumerate(own.items())
            }
            for i, (method, own) in enumerate(zip(methods, values))
        }
        j, differences = list(values[0]).index(main), {}
        for i, method in enumerate(methods[1:], 1):
            first, other = (found[name][main]["value"] for name in (methods[0], method))
            gap = Figure(values[0][main] - values[i][main], (*first.reveals, *other.reveals), first.rests_on)
            differences[method] = described(gap, draws[:, 0, j] - draws[:, i, j])
        return found, differences

    def _at_threshold(self) -> dict[str, Any]:
        positive, flagged = self.labels == 1, self.chances[:, 1] >= self.threshold
        (hit, false), (missed, clear) = self.ledger.cross(
            [self.rows & positive, self.rows & ~positive], [flagged, ~flagged], 2
        )

        def of(part: Count, rest: Count) -> Figure:
            return Figure(part.value / (part.value + rest.value) if part.value + rest.value else None, (part, rest))

        return {
            "threshold": Figure(self.threshold),
            "sensitivity": of(hit, missed),
            "specificity": of(clear, false),
            "ppv": of(hit, false),
            "npv": of(clear, missed),
            "f1": Figure(2 * hit.value / max(2 * hit.value + false.value + missed.value, 1), (hit, false, missed)),
        }

    def _classes(self) -> list[dict[str, Any]]:
        """Only those with enough subjects for their names to be shown."""
        predicted, found = self.chances.argmax(1), []
        shown = [i for i in range(len(self.target.classes)) if not self.ledger.is_few(self.rows & (self.labels == i))]
        sizes = self.ledger.divide(self.rows, [self.labels == i for i in shown])
        for i, size in zip(shown, sizes):
            (right,) = self.ledger.divide(self.rows & (self.labels == i), [predicted == i])
            self.ledger.divide(self.rows & (predicted == i), [self.labels == i])
            guessed = self.ledger.rows(self.rows & (predicted == i))
            found.append(
                {
                    "class": self.target.classes[i],
                    "episodes": size,
                    "recall": share(right, size),
                    "precision": share(right, guessed),
                }
            )
        return found

    def _calibration(self) -> list[dict[str, Any]]:
        if self.target.task == "regression":
            return curves.numeric_calibration(self.ledger, self.rows, self.chances[:, 0], self.labels[:, 0])
        if self.target.task == "binary":
            return curves.calibration(self.ledger, self.rows, self.chances[:, 1], self.labels == 1, self.threshold)
        if self.target.task == "multiclass":
            return curves.calibration(
                self.ledger, self.rows, self.chances.max(1), self.chances.argmax(1) == self.labels
            )
        return []

    def _subgroups(self, attributes: dict[str, dict[str, np.ndarray]]) -> list[dict[str, Any]]:
        found = []
        for attribute, levels in attributes.items():
            shown = {level: rows for level, rows in levels.items() if not self.ledger.is_few(self.rows & rows)}
            if self.target.task == "binary" and shown:
                self.ledger.cross(
                    [self.rows & (self.labels == 1), self.rows & (self.labels != 1)], list(shown.values())
                )
            for (level, rows), size in zip(shown.items(), self.ledger.divide(self.rows, list(shown.values()))):
                main = self._intervals(self.rows & rows, [self.chosen])[0][self.chosen][MAIN[self.target.task]]
                found.append({"attribute": attribute, "level": level, "episodes": size} | main)
        return found

    def findings(self, subgroups: dict[str, dict[str, np.ndarray]]) -> dict[str, Any]:
        methods = sorted(self.scores, key=lambda name: name != self.chosen)
        metrics, differences = self._intervals(self.rows, methods)
        found = {"episodes": self.ledger.rows(self.rows, 5), "metrics": metrics, "differences": differences}
        found |= {"calibration": self._calibration(), "subgroups": self._subgroups(subgroups)}
        if self.target.task == "binary":
            cases = self.basis(self.rows)[0]
            chances = {method: self.target.chances(self.scores[method])[:, 1] for method in methods}
            found |= {
                "positives": cases,
                "prevalence": share(cases, self.ledger.rows(self.rows)),
                "at_threshold": self._at_threshold(),
            }
            found["curves"] = {
                name: curves.ranking_curve(
                    self.ledger, self.rows, own, self.labels == 1, self.threshold if name == self.chosen else None
                )
                for name, own in chances.items()
            }
        elif self.target.task == "multiclass":
            found["classes"] = self._classes()
        return found
