"""Facts about an episode or its subject, as numbers and as levels. What a column is, is told from training rows."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from phenoweave import spec
from phenoweave.cohort import Cohort
from phenoweave.cohort.building import reserved
from phenoweave.collection import placing, positions
from phenoweave.spec.data import Spelling
from phenoweave.tables.cells import fold, is_missing, level_key
from phenoweave.tables.numbers import read_numbers
from phenoweave.views.scaling import fit_scale, from_columns, scaled
from phenoweave.views.scene import Built, Scene

OLDEST = 90
"""Stands for 90 or over."""
AGE = "age"
_FEW_VALUES = 30
_BAND = re.compile(r"[\[(]?(\d+(?:\.\d+)?) ?(?:-|–|to|, ) ?(\d+(?:\.\d+)?)[\])]?|(\d+) ?\+")


@dataclass
class Attribute:
    """A column of text, read both ways."""

    levels: list[str]
    level: np.ndarray
    """Each row's place in `levels`; -1 where it is missing."""
    number: np.ndarray
    """Each row's number or its band's middle; NaN where it has none."""

    def is_numeric(self, rows: np.ndarray) -> bool:
        return bool(np.isfinite(self.number[rows]).sum() >= 0.9 * (self.level[rows] >= 0).sum() > 0)


def _number(text: str, plain: float | None, age: bool) -> float:
    if plain is None and (band := _BAND.fullmatch(fold(text))):
        plain = float(band[3] or (float(band[1]) + float(band[2])) / 2)
    if plain is None or not np.isfinite(plain):
        return np.nan
    return OLDEST if age and (plain > OLDEST or (plain == OLDEST - 1 and ">" in text)) else plain


def read_attribute(cells: pa.ChunkedArray, name: str, spelling: Spelling, title: str = "") -> Attribute:
    encoded = cells.cast(pa.string()).combine_chunks().dictionary_encode()
    texts, index = encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()
    plain = read_numbers(texts, spelling, f"{title}, column '{name}'")
    numbers = [_number(text, plain[text], fold(name) == AGE) for text in texts]
    keys = [
        None
        if is_missing(text, spelling.missing)
        else level_key(text)
        if np.isnan(number) or plain[text] is None
        else f"{number:.15g}"
        for text, number in zip(texts, numbers)
    ]
    levels = sorted({key for key in keys if key is not None})
    return Attribute(levels, np.append(positions(keys, levels), -1)[index], np.append(numbers, np.nan)[index])


def attributes_of(cohort: Cohort, also: list[str] | None = None) -> dict[str, Attribute]:
    """The columns that are features, and age where there are dates of birth."""
    columns, kept_out = cohort.records.columns, set(map(fold, reserved(cohort.study)))
    found = {
        name: read_attribute(cohort.column(name), name, column.spelling, column.title)
        for name, column in columns.items()
        if (column.attribute and fold(name) not in kept_out) or name in (also or [])
    }
    if "birth" in cohort.records.present and AGE not in map(fold, found):
        found[AGE] = read_attribute(cohort.fetch(age="c.age")["age"], AGE, Spelling())
    return found


def _fit(found: dict[str, Attribute], scene: Scene) -> dict[str, Any]:
    state: dict[str, Any] = {"levels": {}, "scales": {}}
    for name, attribute in sorted(found.items()):
        numeric = attribute.is_numeric(scene.train)
        values = attribute.number[scene.train & np.isfinite(attribute.number)]
        if numeric and values.min() < values.max():
            state["scales"][name] = fit_scale(values)
        if not numeric or len(np.unique(values)) <= _FEW_VALUES:
            levels = [*attribute.levels, ""]
            common = scene.common(placing(attribute.level % len(levels), len(levels)))
        else:
            levels, common = [""], scene.common(placing(np.where(np.isnan(attribute.number), 0, -1), 1))
        if len(np.unique(attribute.level[scene.train])) > 1:
            state["levels"][name] = [levels[i] for i in common]
    return state


def build(name: str, view: spec.View, scene: Scene, state: dict[str, Any] | None) -> Built:
    found = {fold(key): attribute for key, attribute in attributes_of(scene.cohort).items()}
    built = Built(state or _fit(found, scene))
    absent = Attribute([], np.full(scene.size, -1), np.full(scene.size, np.nan))
    cells, ids = [], []
    for column, levels in built.state["levels"].items():
        attribute = found.get(column, absent)
        place = positions([*attribute.levels, ""], levels)[attribute.level]
        order = np.argsort(place, kind="stable")
        for level, rows in zip(levels, np.split(order, np.searchsorted(place[order], range(len(levels))))[1:]):
            cells.append((rows, np.ones(len(rows), np.float32)))
            ids.append(f"{column} = {level or '(missing)'}")
    built.add(name, from_columns(cells, scene.size), ids, ids, "counts")
    cells = []
    for column, scale in built.state["scales"].items():
        rows = np.flatnonzero(np.isfinite(number := found.get(column, absent).number))
        cells.append((rows, scaled(number[rows], scale)))
    built.add(
        f"{name}.values",
        from_columns(cells, scene.size),
        list(built.state["scales"]),
        list(built.state["scales"]),
        "numbers",
    )
    return built
