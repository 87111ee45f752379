"""Draws a block of patients and all their records, as whole arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from phenoweave.simulate import world

_FIRST_DAY = np.datetime64("2016-01-01", "m")
_DAY, _YEARS = 24 * 60, 4
_OWN, _SECOND = 0.62, 0.08
"""The chance that a condition comes from a patient's own subtype, and from a second one. The rest are common."""
_CODES, _NAMES = zip(
    *(item for table in (*(s.conditions for s in world.SUBTYPES), world.COMMON) for item in table.items())
)
_DRUGS = (*(drug for subtype in world.SUBTYPES for drug in subtype.drugs), *world.COMMON_DRUGS)


def _words(choices: Sequence[str], index: np.ndarray) -> pa.Array:
    return pa.array(choices).take(index)


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _ids(prefix: str, numbers: np.ndarray, width: int) -> pa.Array:
    return _joined(prefix, pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0"))


def _times(minutes: np.ndarray, given: np.ndarray | None = None) -> pa.Array:
    return pa.array(
        (_FIRST_DAY + minutes.astype(np.int64)).astype("datetime64[s]"), mask=None if given is None else ~given
    )


class Block:
    """With one subtype, nothing ties one code to another: the data have no structure beyond the amount of care."""

    def __init__(self, first: int, size: int, subtypes: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng([seed, first])
        self.size, self.structured, self.first = size, subtypes > 1, first
        self.ids = _ids("P", first + 1 + np.arange(size), 8)
        self.subtype = rng.integers(subtypes, size=size)
        self.second = (self.subtype + rng.integers(1, max(subtypes, 2), size=size)) % subtypes
        self.age = np.clip(rng.normal(55, 17, size), 14, 92)
        self.danger = self._by_subtype([s.danger for s in world.SUBTYPES], 0) + (self.age - 55) / 35
        lasting = rng.random(size) < self._by_subtype([s.chronic_cough for s in world.SUBTYPES], 0)
        self.cough = (rng.random(size) < 0.6) * (1 + lasting) * self.structured
        self._draw_visits()

    def _by_subtype(self, values: list[float], otherwise: float) -> np.ndarray:
        return np.array(values)[self.subtype] if self.structured else np.full(self.size, otherwise)

    def _draw_visits(self) -> None:
        """Routine visits, a run of visits for a cough, and at most one stay; none of them after a death."""
        rng, everyone, span = self.rng, np.arange(self.size), _YEARS * 365
        routine = np.repeat(everyone, 2 + rng.poisson(rng.gamma(3, 0.7, self.size)))
        coughing = np.repeat(everyone, np.where(self.cough == 2, 3, self.cough * rng.integers(1, 3, self.size)))
        turn = np.arange(len(coughing)) - np.searchsorted(coughing, coughing)
        gap = np.where(self.cough == 2, rng.integers(30, 55, self.size), rng.integers(3, 20, self.size))
        cough_day = rng.integers(span - 400, size=self.size)[coughing] + turn * gap[coughing]
        admitted = np.flatnonzero(rng.random(self.size) < 0.5)
        patient = np.concatenate([routine, coughing, admitted])
        kind = np.repeat([0, 1, 2], [len(routine), len(coughing), len(admitted)])
        day = np.concatenate(
            [rng.integers(span, size=len(routine)), cough_day, rng.integers(span // 2, span, len(admitted))]
        )
        start = day * _DAY + rng.integers(8 * 60, 17 * 60, len(day))
        end = start + np.where(kind == 2, _DAY * (1.1 + rng.gamma(2, 2, len(day))), 30).astype(int)
        severity = rng.normal(size=len(day)) * (kind == 2)
        self.risk = np.full(self.size, np.nan)
        self.risk[admitted] = expit(-2.6 + 1.5 * severity[kind == 2] + self.danger[admitted])
        death = (span / 2 + rng.exponential(9000 * np.exp(-self.danger))) * _DAY
        fatal = (kind == 2) & (rng.random(len(day)) < self.risk[patient]) & (start < death[patient])
        overtaken = (kind == 2) & (start < death[patient]) & (death[patient] < end)
        death[patient[fatal | overtaken]] = end[fatal | overtaken]
        self.death, self.died = death, death <= (span + 30) * _DAY
        kept = np.flatnonzero(end <= death[patient])
        kept = kept[np.lexsort((start[kept], patient[kept]))]
        self.patient, self.kind, self.start, self.end, self.severity = (
            a[kept] for a in (patient, kind, start, end, severity)
        )
        self.cough = np.digitize(np.bincount(self.patient[self.kind == 1], minlength=self.size), [1, 3])
        turn = np.arange(len(kept)) - np.searchsorted(self.patient, self.patient)
        self.owners = self.ids.take(self.patient)
        self.visit_ids = _joined(self.owners, _ids("-", turn + 1, 2))
        # A cough is recorded as a code, as a drug, or only in the note.
        self.cough_record = np.where(self.kind == 1, rng.choice(3, len(kept), p=[0.55, 0.2, 0.25]), -1)

    def _draw(self, visits: np.ndarray, each: int, total: int) -> np.ndarray:
        """For each visit, an item of a list that has `each` for every subtype and then the common ones."""
        rng, patient, planted = self.rng, self.patient[visits], each * len(world.SUBTYPES)
        if not self.structured:
            return (rng.random(len(visits)) ** 1.5 * total).astype(int)
        source, place = rng.random((2, len(visits)))
        subtype = np.where(source < _OWN, self.subtype[patient], self.second[patient])
        return np.where(
            source < _OWN + _SECOND, subtype * each + place**1.3 * each, planted + place**1.5 * (total - planted)
        ).astype(int)

    def _events(self, visits: np.ndarray, minutes: np.ndarray, **columns: Any) -> pa.Table:
        return pa.table(
            {"patient_id": self.owners.take(visits), "visit_id": self.visit_ids.take(visits), "time": _times(minutes)}
            | columns
        )

    def _repeated(self, mean: float, least: int = 0) -> np.ndarray:
        return np.repeat(np.arange(len(self.patient)), least + self.rng.poisson(mean * (1 + (self.kind == 2))))

    def diagnoses(self) -> pa.Table:
        """Coded when a visit ends."""
        visits, coughs = self._repeated(2.2, 1), np.flatnonzero(self.cough_record == 0)
        codes = np.append(self._draw(visits, 8, len(_CODES)), len(_CODES) + self.rng.integers(2, size=len(coughs)))
        visits = np.append(visits, coughs)
        rank = np.where(np.append(True, np.diff(visits) > 0) & (codes < len(_CODES)), 1, 2)
        return self._events(visits, self.end[visits], icd10=_words((*_CODES, *world.COUGH_CODES), codes), rank=rank)

    def medications(self) -> pa.Table:
        visits, coughs = self._repeated(1.2), np.flatnonzero(self.cough_record == 1)
        inhibited = np.flatnonzero(self.rng.random(len(self.patient)) < 0.015)
        drugs = np.concatenate(
            [self._draw(visits, 4, len(_DRUGS)), np.repeat(len(_DRUGS) + np.arange(2), [len(coughs), len(inhibited)])]
        )
        visits = np.concatenate([visits, coughs, inhibited])
        names = _words((*_DRUGS, world.COUGH_DRUG, world.ACE_INHIBITOR), drugs)
        return self._events(
            visits, self.start[visits] + 15, drug=_joined(names, _words((" 10 mg", " 20 mg"), visits % 2))
        )

    def labs(self) -> pa.Table:
        rng, stays = self.rng, np.repeat(np.flatnonzero(self.kind == 2), 3)
        visits = np.append(some := self._repeated(1.4), stays)
        test = np.append(rng.integers(len(world.TESTS) - 1, size=len(some)), np.full(len(stays), len(world.TESTS) - 1))
        usual, units = zip(*world.TESTS.values())
        high = self.structured * (test == self.subtype[self.patient[visits]]) + 0.8 * self.severity[visits] * (
            test == len(usual) - 1
        )
        values = np.round(np.array(usual)[test] * np.exp(0.3 * (rng.normal(size=len(test)) + 1.2 * high)), 2)
        minutes = self.start[visits] + (self.end - self.start)[visits] * rng.random(len(visits)) ** 2
        return self._events(
            visits, minutes, test=_words(list(world.TESTS), test), value=values, unit=_words(units, test)
        )

    def notes(self) -> pa.Table:
        rng, visits = self.rng, np.arange(len(self.patient))
        first, second = (_words(_NAMES, self._draw(visits, 8, len(_NAMES))) for _ in range(2))
        denied, inherited = (_words(_NAMES, rng.integers(len(_NAMES), size=len(visits))) for _ in range(2))
        coughs = (
            "",
            " Denies cough.",
            " No fever or cough.",
            " Her son has a cough.",
            " Call if a cough develops.",
            " Still coughing at night.",
        )
        cough = np.where(
            self.kind == 1,
            5 * ((self.cough_record == 2) | (rng.random(len(visits)) < 0.3)),
            rng.choice(5, len(visits), p=[0.6, 0.15, 0.15, 0.05, 0.05]),
        )
        signs = (
            "",
            *(f" No evidence of {sign}." for sign in world.GRAVE_SIGNS),
            *(f" Found to have {sign}." for sign in world.GRAVE_SIGNS),
        )
        grave = self.severity + rng.normal(0, 0.6, len(visits)) > 0.8
        sign = (self.kind == 2) * (1 + rng.integers(4, size=len(visits)) + 4 * grave)
        plans = ("", *(f" Plan: {subtype.procedure}." for subtype in world.SUBTYPES))
        plan = (rng.random(len(visits)) < 0.3 * self.structured) * (1 + self.subtype[self.patient])
        drug = _words(_DRUGS, self._draw(visits, 4, len(_DRUGS)))
        text = _joined(
            "Seen for ", first, " and ", second, ". No ", denied, ".", _words(coughs, cough), _words(signs, sign),
            " Takes ", drug, ". Mother had ", inherited, ".", _words(plans, plan),
        )  # fmt: skip
        return self._events(visits, self.start + 20, text=text)

    def tables(self, notes: bool) -> dict[str, pa.Table]:
        rng = self.rng
        people = {
            "patient_id": self.ids,
            "birth": _times(-self.age * 365.25 * _DAY).cast(pa.date32(), safe=False),
            "death": _times(self.death * self.died, self.died),
            "sex": _words(("female", "male"), rng.integers(2, size=self.size)),
            "region": _words(("north", "east", "south", "west"), rng.integers(4, size=self.size)),
        }
        visits = {
            "visit_id": self.visit_ids,
            "patient_id": self.owners,
            "start": _times(self.start),
            "end": _times(self.end),
        }
        names = [subtype.name for subtype in world.SUBTYPES] if self.structured else ["none"]
        truth = {"subtype": _words(names, self.subtype), "second_subtype": _words(names, self.second)}
        truth |= {
            "cough": _words(("none", "acute", "chronic"), self.cough),
            "risk_in_hospital": pa.array(self.risk.round(4), from_pandas=True),
        }
        return {
            "patients": pa.table(people),
            "visits": pa.table(visits | {"type": _words(("outpatient", "outpatient", "inpatient"), self.kind)}),
            "diagnoses": self.diagnoses(),
            "medications": self.medications(),
            "labs": self.labs(),
            "truth": pa.table({"patient_id": self.ids} | truth),
        } | ({"notes": self.notes()} if notes else {})
