"""What sets each subtype apart, as names and as findings for the disclosure gate."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from phenoweave.collection import placing
from phenoweave.stats import SMALLEST
from phenoweave.stats.disclosure import share
from phenoweave.stats.tabulating import Tabulator
from phenoweave.views.traits import Traits

_TOP = 6
_TABLE_ROWS = 12
PURE = 0.7
"""The share of cases, or of controls, that makes a cluster pure."""


def _counts(values: sp.csr_array, groups: Sequence[np.ndarray]) -> np.ndarray:
    owner = np.select(list(groups), range(len(groups)), -1)
    return (placing(owner, len(groups)).T @ values).toarray().astype(int)


def _has(traits: Traits, column: int) -> np.ndarray:
    return traits.values[:, [column]].toarray()[:, 0] > 0


def distinctive(
    traits: Sequence[Traits], used: Collection[str], groups: Sequence[np.ndarray], tabulator: Tabulator
) -> list[list[tuple[Traits, int]]]:
    """For each subtype, the traits that it has most in excess of the others, among the kinds that built it."""
    levels = [[own for own in traits if own.kind == kind] for kind in used]
    blocks = [
        own
        for same in levels
        for own in [t for t in same if t.level == "group"] or [t for t in same if t.level == "single"]
    ]
    sizes, ranked = np.array([group.sum() for group in groups])[:, None], [[] for _ in groups]  # type: ignore[var-annotated]
    for block in blocks:
        counts = _counts(block.values, groups)
        inside, outside = counts / np.maximum(sizes, 1), (counts.sum(0) - counts) / np.maximum(sizes.sum() - sizes, 1)
        excess = (
            (inside - outside) * np.log((inside + 0.02) / (outside + 0.02)) * (inside > outside) * (counts >= SMALLEST)
        )
        for own, scores in zip(ranked, excess):
            own += [(scores[i], block, int(i)) for i in np.argsort(-scores, kind="stable")[:_TOP] if scores[i] > 0.01]
    chosen = [sorted(own, key=lambda entry: -entry[0])[:_TOP] for own in ranked]
    return [
        [(block, i) for _, block, i in own if not tabulator.ledger.is_few(group & _has(block, i))]
        for own, group in zip(chosen, groups)
    ]


def named(top: Sequence[Sequence[tuple[Traits, int]]]) -> list[str]:
    if len(top) == 1:
        return ["Everyone"]
    names = [
        " · ".join(dict.fromkeys(re.split(r";| \(", block.names[i])[0] for block, i in own[:2])) or "Nothing stands out"
        for own in top
    ]
    return [name[0].upper() + name[1:] for name in names]


@dataclass
class Profiler:
    tabulator: Tabulator
    traits: Sequence[Traits]
    used: Collection[str]
    """The kinds of event that built the subtypes."""
    only_care: bool
    """The subtypes differ in little but the amount of care, with which every kind of event rises."""

    def card(self, top: Sequence[tuple[Traits, int]], group: np.ndarray) -> Iterator[dict[str, Any]]:
        ledger = self.tabulator.ledger
        for block, column in top:
            inside, outside = ledger.cross([group, ~group], [_has(block, column)], worth=2)[0]
            yield {
                "trait": block.names[column],
                "kind": block.kind,
                "inside": share(inside, ledger.rows(group)),
                "outside": share(outside, ledger.rows(~group)),
            }

    def heat_map(
        self, top: Sequence[Sequence[tuple[Traits, int]]], groups: Sequence[np.ndarray]
    ) -> list[dict[str, Any]]:
        each = int(np.clip(24 // len(groups), 1, 4))
        chosen = {block.names[column]: (block, column) for own in top for block, column in own[:each]}
        return [self.tabulator.levels(name, {"": _has(*trait)}, groups, None)[0] for name, trait in chosen.items()]

    def tables(self, groups: Sequence[np.ndarray], levels: Collection[str]) -> Iterator[dict[str, Any]]:
        """Every trait is tested; those that differ most are shown."""
        tabulator = self.tabulator
        once = [group & tabulator.once for group in groups]
        sizes = np.array([group.sum() for group in once])
        for block in self.traits:
            finest = block.level == "single" and not any(
                t.kind == block.kind and t.level != "single" for t in self.traits
            )
            if block.kind == "note" or not (block.level in levels or finest):
                continue
            circular = block.kind in self.used or self.only_care
            counts = _counts(block.values, once)
            testable = np.flatnonzero(counts.sum(0) >= max(SMALLEST, 0.005 * sizes.sum()))
            outcomes = {
                int(i): tabulator.outcome(np.array([counts[:, i], sizes - counts[:, i]]), circular) for i in testable
            }
            shown = sorted(outcomes, key=lambda i: -np.nan_to_num(outcomes[i].effect))[:_TABLE_ROWS]
            for i in set(outcomes) - set(shown):
                tabulator.note(outcomes[i].p, circular, {})
            if rows := [tabulator.levels(block.names[i], {"": _has(block, i)}, groups, circular)[0] for i in shown]:
                yield {
                    "kind": block.kind,
                    "level": block.level,
                    "circular": circular,
                    "used": block.kind in self.used,
                    "rows": rows,
                }

    def cases_against_controls(
        self, groups: Sequence[np.ndarray], cases: np.ndarray, controls: np.ndarray
    ) -> list[dict[str, Any]]:
        """The second paper's tables: each pure cluster's cases against the purest control cluster's controls."""
        ledger = self.tabulator.ledger
        purity = np.array(
            [
                [(group & side).sum() / max((group & (cases | controls)).sum(), 1) for group in groups]
                for side in (cases, controls)
            ]
        )
        large = [
            [i for i in np.argsort(-own, kind="stable") if not ledger.is_few(groups[i] & side)]
            for own, side in zip(purity, (cases, controls))
        ]
        if not all(large):
            return []
        control = int(large[1][0])
        pure = [i for i in large[0] if purity[0, i] >= PURE and i != control][:3] or [
            i for i in large[0] if i != control
        ][:1]
        found = []
        for i in pure:
            pair = [groups[control] & controls, groups[i] & cases]
            tables = list(self.tables(pair, ("category", "group", "single")))
            found.append(
                {
                    "clusters": [str(control), str(i)],
                    "pure": bool(purity[0, i] >= PURE),
                    "episodes": list(map(ledger.rows, pair)),
                    "tables": tables,
                }
            )
        return found
