"""Results of tests, summarised over several look-back windows. Each unit of a test is a column of its own."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from phenoweave import spec
from phenoweave.clock import ALWAYS, DAY, span
from phenoweave.engines.sql import literal
from phenoweave.spilling import stacked
from phenoweave.stats import SMALLEST
from phenoweave.views import coded
from phenoweave.views.scaling import fit_scale, from_columns, scaled
from phenoweave.views.scene import Built, Scene

MOST_TESTS = 200
_RESULTS_AT_ONCE = 3_500_000
Cells = dict[tuple[str, ...], list[np.ndarray]]
_LADDER = ("365d", "30d", "7d", "24h", "6h")
_SUMMARIES = {
    "last": "min_by(v, lag)",
    "mean": "AVG(v)",
    "lowest": "MIN(lo)",
    "highest": "MAX(hi)",
    "first": "max_by(v, lag)",
    "spread": "stddev_samp(v)",
    "trend": "CASE WHEN COUNT(*) > 1 THEN -covar_pop(v, lag) / NULLIF(var_pop(lag), 0) END",
    "median": "median(v)",
    "total": "SUM(v)",
    "count": "COUNT(*)",
    "days since": "MIN(lag)",
}


def _read(view: spec.View, scene: Scene, tests: dict[str, int]) -> None:
    """Makes `results`: one value for each episode, test and moment, with its age in days.

    A large one is put in order, so that a range of its lines is found without reading the rest.
    """
    lag = f"CASE WHEN e.happened > {ALWAYS} THEN (c.cutoff - e.happened) / {literal(float(DAY))} ELSE 0 END"
    scene.engine.step(
        "results",
        f"""SELECT c.line, c.subject, c.split, e.term, {lag} AS lag,
                   AVG(e.amount) AS v, MIN(e.amount) AS lo, MAX(e.amount) AS hi
            FROM {scene.events(list(tests.values()), view.window)} AND e.amount IS NOT NULL
            GROUP BY 1, 2, 3, 4, 5 {"ORDER BY 1" * (scene.size > 100_000)}""",
    )


def _within(window: str) -> str:
    return "TRUE" if window == "all" else f"lag <= {literal(span(window) / DAY)}"


def _look_backs(scene: Scene) -> list[str]:
    """The steps of the ladder that hold clearly fewer results than the last, yet some for a fifth of the episodes."""
    chosen, wider, episodes = [], 0, 0
    for window in ("all", *_LADDER):
        results, covered = scene.engine.rows(
            f"SELECT COUNT(*), COUNT(DISTINCT line) FROM results c WHERE {scene.in_sample} AND {_within(window)}"
        )[0]
        if window == "all" or (results <= 0.7 * wider and covered >= 0.2 * episodes > 0):
            chosen.append(window)
            wider, episodes = results, episodes or covered
    return chosen[1:][-3:]


def _columns(
    scene: Scene, tests: dict[str, int], windows: list[str], condition: str
) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
    """The test, summary and window of each column, with its rows and values."""
    names = {key: name for name, key in tests.items()}
    kept = scene.engine.lookup([(key,) for key in names], term="INT")
    for window in ["all", *windows]:
        summaries = [name for name in _SUMMARIES if window == "all" or name not in ("last", "days since")]
        # Rounding hides the order in which an engine adds.
        select = ", ".join(f"CAST(ROUND({_SUMMARIES[name]}, 8) AS FLOAT) AS s{i}" for i, name in enumerate(summaries))
        found = scene.engine.fetch(
            f"SELECT term, line, {select} FROM results c WHERE {condition} AND {_within(window)} "
            f"AND term IN (SELECT term FROM {kept}) GROUP BY 1, 2 ORDER BY 1, 2"
        )
        term, line, *cells = (column.to_numpy() for column in found.columns)
        keys, starts = np.unique(term, return_index=True)
        for key, start, end in zip(keys, starts, [*starts[1:], len(term)]):
            for summary, values in zip(summaries, cells):
                given = np.isfinite(values[start:end])
                yield [names[key], summary, window], line[start:end][given], values[start:end][given]


def _label(scene: Scene, test: str, summary: str, window: str) -> str:
    code, _, unit = test.rpartition("\t")
    return (
        f"{coded.label_of(code, scene)}{f' ({unit})' * bool(unit)}: {summary}{f', last {window}' * (window != 'all')}"
    )


def _fit(scene: Scene, found: Cells) -> dict[str, Any]:
    """The columns that enough subjects have, that vary, and that repeat no other; and their scales."""
    state: dict[str, Any] = {"columns": [], "scales": [], "labels": []}
    distinct = set()
    for key, (rows, values) in sorted(found.items(), key=lambda item: item[0][0]):
        rows, values = rows[scene.sampled[rows]], values[scene.sampled[rows]]
        mark = (key[0], hash(rows.tobytes()), hash(values.tobytes()))
        if len(np.unique(scene.subjects[rows])) >= SMALLEST and values.min() < values.max() and mark not in distinct:
            distinct.add(mark)
            state["columns"].append(list(key))
            state["scales"].append(fit_scale(values))
            state["labels"].append(_label(scene, *key))
    return state


def _block(found: Cells, state: dict[str, Any], first: int, last: int) -> sp.csr_array:
    nothing = [np.zeros(0, np.int32), np.zeros(0, np.float32)]
    cells = (found.get(tuple(key), nothing) for key in state["columns"])
    columns = [(rows - first, scaled(raw, scale)) for (rows, raw), scale in zip(cells, state["scales"])]
    return from_columns(columns, last - first)


def build(name: str, view: spec.View, scene: Scene, state: dict[str, Any] | None) -> Built:
    """The counts of tests and of their levels, which show what is missing, and a matrix of the numeric summaries."""
    built = coded.build(name, view, scene, state and state["counts"])
    tests = {f"{t.node}\t{t.unit}": key for key, t in enumerate(scene.terms) if t.kind == view.kind and not t.level}
    _read(view, scene, tests)
    if state:
        windows, wanted = state["windows"], {test for test, _, _ in state["columns"]}
    else:
        windows = _look_backs(scene) if view.look_back is None else view.look_back
        query = f"SELECT term, COUNT(DISTINCT subject) FROM results c WHERE {scene.in_sample} GROUP BY 1"
        subjects = dict(scene.engine.rows(query))
        ranked = sorted((-subjects.get(key, 0), test) for test, key in tests.items())
        wanted = {test for fewer, test in ranked[:MOST_TESTS] if -fewer >= SMALLEST}

    @lru_cache(1)
    def summaries(condition: str) -> Cells:
        chosen = {test: key for test, key in tests.items() if test in wanted}
        return {tuple(key): cells for key, *cells in _columns(scene, chosen, windows, condition)}

    pieces = scene.engine.value("SELECT COUNT(*) FROM results") // _RESULTS_AT_ONCE + 1
    bounds = list(pairwise(np.linspace(0, scene.size, pieces + 1).astype(int).tolist()))
    within = [f"line >= {first} AND line < {last}" for first, last in bounds]
    if not state:
        state = {"counts": built.state, "windows": windows}
        state |= _fit(scene, summaries(within[0] if pieces == 1 else scene.in_sample))
    values = stacked(_block(summaries(condition), state, *ends) for condition, ends in zip(within, bounds))
    scene.engine.drop("results")
    built.add(f"{name}.values", values, ["\t".join(key) for key in state["columns"]], state["labels"], "numbers")
    built.state = state
    return built
