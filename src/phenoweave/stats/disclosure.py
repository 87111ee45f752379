"""The gate. Every number in the report and in results.json passes through `Ledger.disclose`, and nothing else does.

Counts are entered in a ledger with the sums that tie them together. The gate hides each count from 1 to 10, and then,
by a linear programme, the cheapest other counts that must go for it to be as likely 11 or more as far as sums can tell.
"""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from phenoweave.stats import SMALLEST

_HUB = 6
"""A count in more sums than this is left alone where possible."""


@dataclass(eq=False)
class Count:
    value: int
    small: bool
    worth: float = 1.0
    """How much a reader would miss it."""
    hidden: bool = False
    sums: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Figure:
    """A number that is no count."""

    value: float | None
    reveals: Sequence[Count] = ()
    """Counts that can be worked out from it, as from a percentage. It is hidden with any of them."""
    rests_on: Sequence[Count] = ()
    """Counts of the people whom it describes. It is hidden if any is small."""


@dataclass(frozen=True)
class Setting:
    """Something that says nothing about patients, such as a number of columns."""

    value: Any


class Disclosed(dict[str, Any]):
    """Plain values that have passed the gate. None stands for a hidden or undefined number."""


def share(part: Count, whole: Count) -> Figure:
    return Figure(part.value / whole.value if whole.value else None, (part, whole))


class Ledger:
    """`subjects` gives each episode's subject, because many episodes of few people are a small count too."""

    def __init__(self, subjects: np.ndarray) -> None:
        self._subjects = subjects if len(np.unique(subjects)) < len(subjects) else None
        self._counts: list[Count] = []
        self._sums: list[tuple[Count, Sequence[Count]]] = []
        self._sets: dict[bytes, tuple[Count, np.ndarray]] = {}
        self.all = np.ones(len(subjects), bool)

    def count(self, value: int, worth: float = 1.0) -> Count:
        self._counts.append(Count(int(value), 0 < value < SMALLEST, worth))
        return self._counts[-1]

    def is_few(self, rows: np.ndarray) -> bool:
        """Whether some episodes belong to fewer than SMALLEST subjects."""
        if self._subjects is None:
            return int(np.count_nonzero(rows)) < SMALLEST
        subjects = self._subjects[rows]
        return len(np.unique(subjects[:500])) < SMALLEST and len(np.unique(subjects)) < SMALLEST

    def rows(self, rows: np.ndarray, worth: float = 1.0) -> Count:
        """The count of a mask of episodes. The same episodes are the same count, in whichever table they appear."""
        packed = np.packbits(rows)
        key = hashlib.sha1(packed.data, usedforsecurity=False).digest()
        if key not in self._sets:
            found = self.count(int(np.count_nonzero(rows)), worth)
            found.small = found.value > 0 and self.is_few(rows)
            self._sets[key] = found, packed
        found = self._sets[key][0]
        found.worth = max(found.worth, worth)
        return found

    def relate(self, total: Count, parts: Sequence[Count]) -> None:
        if total.value != sum(part.value for part in parts):
            raise AssertionError("the parts do not add up to their total")
        parts = [part for part in parts if part.value]
        if parts and parts != [total]:
            for count in (total, *parts):
                count.sums.append(len(self._sums))
            self._sums.append((total, parts))

    def part(self, whole: Count, value: int, worth: float = 1.0) -> Count:
        """Some of a whole. The rest is a count too, whether or not it is shown."""
        self.relate(whole, [found := self.count(value, worth), self.count(whole.value - value)])
        return found

    def divide(self, whole: np.ndarray, parts: Sequence[np.ndarray], worth: float = 1.0) -> list[Count]:
        """Some episodes by masks that do not overlap; any that are in none of them are a part too."""
        inside = [whole & part for part in parts]
        counts = [self.rows(part, worth) for part in inside]
        self.relate(self.rows(whole), [*counts, self.rows(whole & ~np.logical_or.reduce(inside or [~whole]))])
        return counts

    def cross(
        self, groups: Sequence[np.ndarray], levels: Sequence[np.ndarray], worth: float = 1.0
    ) -> list[list[Count]]:
        """A table with a list for each level, tied to both of its margins."""
        whole = np.logical_or.reduce(groups)
        self.divide(whole, levels)
        for level in levels:
            self.divide(whole & level, groups, worth)
        self.divide(whole & ~np.logical_or.reduce(levels), groups)
        return [list(row) for row in zip(*(self.divide(group, levels, worth) for group in groups))]

    def _relate_near_subsets(self) -> None:
        """Two sets of episodes, from any tables, of which one holds the other and only a few more."""
        sets = sorted(self._sets.values(), key=lambda entry: entry[0].value)
        sizes = [count.value for count, _ in sets]
        for inner, bits in (entry for entry in sets if entry[0].value >= SMALLEST):
            some = np.flatnonzero(bits)[:16]
            for outer, others in sets[
                bisect_right(sizes, inner.value) : bisect_right(sizes, inner.value + SMALLEST - 1)
            ]:
                if not (bits[some] & ~others[some]).any() and not (bits & ~others).any():
                    self.relate(outer, [inner, self.count(outer.value - inner.value)])

    def _neighbourhood(self, start: Count, through_hubs: bool) -> list[Count]:
        found, waiting = {start: None}, [start]
        while waiting:
            for index in waiting.pop().sums:
                total, parts = self._sums[index]
                for count in (total, *parts):
                    if count not in found and (through_hubs or len(count.sums) <= _HUB):
                        found[count] = None
                        waiting.append(count)
        return list(found)

    def _cover(self, counts: list[Count]) -> np.ndarray | None:
        """The cheapest change to some counts that keeps every sum and lifts the first to SMALLEST, if there is one."""
        place = {count: i for i, count in enumerate(counts)}
        sums = [self._sums[index] for index in sorted({index for count in counts for index in count.sums})]
        cells = [
            (row, place[c], sign)
            for row, (total, parts) in enumerate(sums)
            for c, sign in ((total, -1), *((p, 1) for p in parts))
            if c in place
        ]
        rows, columns, signs = zip(*cells)
        matrix = sp.csr_array((signs, (rows, columns)), (len(sums), len(counts)))
        cost = [1e-6 if count.hidden else count.worth * math.log(2 + count.value) for count in counts]
        rises = [(max(SMALLEST - counts[0].value, 1), None), *[(0, None)] * (len(counts) - 1)]
        falls = [(0, 0), *((0, count.value - 1) for count in counts[1:])]
        found = linprog(cost * 2, A_eq=sp.hstack([matrix, -matrix]), b_eq=np.zeros(len(sums)), bounds=rises + falls)
        return found.x[: len(counts)] - found.x[len(counts) :] if found.success else None

    def _protect(self) -> None:
        safe: set[Count] = set()
        for count in sorted((c for c in self._counts if c.small and c.sums), key=lambda c: (-len(c.sums), c.value)):
            for through_hubs in () if count in safe else (False, True):
                counts = self._neighbourhood(count, through_hubs)
                if (changes := self._cover(counts)) is not None:
                    for other, change in zip(counts, changes):
                        other.hidden |= abs(change) > 1e-7
                        if change > 0.999 and other.value + change > SMALLEST - 1e-6:
                            safe.add(other)
                    break

    def disclose(self, findings: dict[str, Any]) -> Disclosed:
        """Findings are dicts and lists of text, flags, Counts, Figures and Settings. A bare number is refused."""
        shown = set(_counts_in(findings))
        self._relate_near_subsets()
        for count in self._counts:
            count.hidden = count.small or count not in shown
        self._protect()
        return Disclosed(_plain(findings))


def _counts_in(value: Any) -> Iterator[Count]:
    if isinstance(value, Count):
        yield value
    elif isinstance(value, Figure):
        yield from value.reveals
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _counts_in(item)


def _plain(value: Any) -> Any:
    match value:
        case None | str() | bool():
            return value
        case Setting():
            return value.value
        case Count():
            return None if value.hidden else value.value
        case Figure():
            unsafe = any(c.hidden for c in value.reveals) or any(c.small for c in value.rests_on)
            return (
                None if unsafe or value.value is None or not math.isfinite(value.value) else float(f"{value.value:.4g}")
            )
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    raise TypeError(f"a bare {type(value).__name__} cannot pass the disclosure gate")
