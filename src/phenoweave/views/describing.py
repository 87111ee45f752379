"""Attributes as they may be shown: rare levels are pooled, so that no rare text leaves `private/`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from phenoweave.stats.disclosure import Ledger
from phenoweave.stats.tabulating import Tabulator
from phenoweave.tables.cells import fold
from phenoweave.views.attributes import AGE, OLDEST, Attribute

_MOST_LEVELS = 8
_AGE_BANDS = {
    "Under 18": (0, 18),
    "18 to 44": (18, 45),
    "45 to 64": (45, 65),
    "65 to 79": (65, 80),
    "80 or over": (80, np.inf),
}


def _is_measured(attribute: Attribute) -> bool:
    return len(attribute.levels) > 10 and attribute.is_numeric(slice(None))  # type: ignore[arg-type]


def level_masks(name: str, attribute: Attribute, ledger: Ledger) -> dict[str, np.ndarray]:
    if _is_measured(attribute):
        values = attribute.number
        low, high = (float(f"{edge:.3g}") for edge in np.nanquantile(values, [1 / 3, 2 / 3]))
        thirds = {
            f"Under {low:g}": (-np.inf, low),
            f"{low:g} to under {high:g}": (low, high),
            f"{high:g} or over": (high, np.inf),
        }
        masks = {
            band: (values >= a) & (values < b) for band, (a, b) in (_AGE_BANDS if fold(name) == AGE else thirds).items()
        }
        return {band: rows for band, rows in masks.items() if rows.any()}
    sizes = np.bincount(attribute.level + 1, minlength=len(attribute.levels) + 1)[1:]
    commonest = [
        i for i in np.argsort(-sizes, kind="stable")[: _MOST_LEVELS + 2] if not ledger.is_few(attribute.level == i)
    ]
    shown = sorted(
        commonest if len(sizes) <= _MOST_LEVELS + 2 else commonest[:_MOST_LEVELS],
        key=lambda i: (np.nan_to_num(attribute.number[np.argmax(attribute.level == i)]), i),
    )
    masks = {attribute.levels[i]: attribute.level == i for i in shown}
    rest = {"Other": (attribute.level >= 0) & ~np.isin(attribute.level, shown), "Missing": attribute.level < 0}
    return masks | {level: rows for level, rows in rest.items() if rows.any()}


def attribute_rows(
    tabulator: Tabulator, attributes: Mapping[str, Attribute], groups: Sequence[np.ndarray], circular: bool | None
) -> Iterator[dict[str, Any]]:
    for name, attribute in attributes.items():
        if _is_measured(attribute):
            yield tabulator.numbers(name, attribute.number, groups, circular, OLDEST if fold(name) == AGE else None)
            if (missing := np.isnan(attribute.number)).any():
                yield from tabulator.levels(name, {"Missing": missing}, groups, None)
        else:
            yield from tabulator.levels(name, level_masks(name, attribute, tabulator.ledger), groups, circular)
