"""The cohort, Table 1, data quality and drift, as findings for the disclosure gate."""

from itertools import pairwise
from typing import Any

import numpy as np

from phenoweave import spec
from phenoweave.spilling import column_totals
from phenoweave.stats.disclosure import Count, Figure, Ledger, Setting, share
from phenoweave.stats.tabulating import Tabulator
from phenoweave.study.prepared import Prepared
from phenoweave.views.building import view_of
from phenoweave.views.describing import attribute_rows
from phenoweave.views.scene import PATIENT

_DRIFTED = 0.2


class _Totals(dict[int, Count]):
    """Counts of rows and people that no mask of the cohort stands for. Equal ones are taken to be the same count."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self[len(ledger.all)] = ledger.rows(ledger.all, worth=50)

    def __missing__(self, value: int) -> Count:
        self[value] = self.ledger.count(value, worth=2)
        return self[value]

    def less(self, whole: int, rest: int) -> Count:
        self.ledger.relate(self[whole], [self[rest], difference := self.ledger.count(whole - rest)])
        return difference


def groups_of(prepared: Prepared, study: spec.Study) -> dict[str, np.ndarray]:
    names = list(study.cohort.groups) or sorted(prepared.rows["group"].drop_null().unique().to_pylist())
    return {name: prepared.having("group", name) for name in names}


def _attrition(steps: list[dict[str, Any]], totals: _Totals) -> list[dict[str, Any]]:
    found = [
        {"step": step["reason"], "subjects": totals[step["subjects"]], "episodes": totals[step["episodes"]]}
        for step in steps
    ]
    for row, (before, after) in zip(found[1:], pairwise(steps)):
        left = {unit: (before[unit], after[unit]) for unit in ("subjects", "episodes")}
        # A cohort that is cut from the records can have more episodes than were recorded.
        losses = {pair: totals.less(*pair) if pair[0] >= pair[1] else None for pair in dict.fromkeys(left.values())}
        row |= {f"{unit}_left": losses[pair] for unit, pair in left.items()}
    for step in steps:
        totals.less(*sorted((step["episodes"], step["subjects"]), reverse=True))
    return found


def _cohort(prepared: Prepared, study: spec.Study, strata: dict[str, np.ndarray], totals: _Totals) -> dict[str, Any]:
    ledger, attrition = totals.ledger, _attrition(prepared.quality["attrition"], totals)
    parts = {part: prepared.having("split", part) for part in ("train", "validation", "test")}
    groups = groups_of(prepared, study)
    strata = {name: rows for name, rows in (strata or groups).items() if rows.any()}
    tabulator = Tabulator(ledger, prepared.subjects)
    rows = list(attribute_rows(tabulator, prepared.attributes, [ledger.all], None))
    if len(strata) > 1:
        ledger.cross(list(parts.values()), list(strata.values()))
        for row, split in zip(rows, attribute_rows(tabulator, prepared.attributes, list(strata.values()), None)):
            row["cells"] += split["cells"]
    columns = {"All": ledger.all} | (strata if len(strata) > 1 else {})
    return {
        "subjects": attrition[-1]["subjects"],
        "episodes": attrition[-1]["episodes"],
        "attrition": attrition,
        "split": dict(zip(parts, ledger.divide(ledger.all, list(parts.values()), worth=3))),
        "groups": dict(zip(groups, ledger.divide(ledger.all, list(groups.values()), worth=5))),
        "table_one": {
            "columns": [{"name": name, "episodes": ledger.rows(own, 5)} for name, own in columns.items()],
            "rows": rows,
        },
    }


def _split_up(ledger: Ledger, total: Count | None, parts: dict[str, int]) -> tuple[Count, dict[str, Count]]:
    counts = {name: ledger.count(n) for name, n in parts.items()}
    ledger.relate(total := total or ledger.count(sum(parts.values())), list(counts.values()))
    return total, counts


def _data(prepared: Prepared, totals: _Totals) -> dict[str, Any]:
    ledger, raw, views = totals.ledger, prepared.quality, prepared.views
    tables = []
    for table in raw["tables"]:
        read = totals[table["used"] + sum(table["left_out"].values())]
        reasons = {reason: ledger.count(n) for reason, n in table["left_out"].items()}
        ledger.relate(read, [totals[table["used"]], *reasons.values()])
        tables.append({"table": table["table"], "read": read, "used": totals[table["used"]], "left_out": reasons})
    events = totals[sum(raw["events"].values())]
    sizes = [totals[row["events"]] for row in raw["codes"]]
    ledger.relate(events, sizes)
    for kind in dict.fromkeys(row["kind"] for row in raw["codes"]):
        parts = [size for row, size in zip(raw["codes"], sizes) if row["kind"] == kind]
        ledger.relate(totals[sum(size.value for size in parts)], parts)
    codes = [
        {
            "kind": row["kind"],
            "system": row["system"],
            "codes": Figure(row["codes"], rests_on=[ledger.count(row["codes"])]),
            "events": size,
        }
        | ({"unknown": ledger.part(size, row["unknown"])} if row["checked"] else {})
        for row, size in zip(raw["codes"], sizes)
    ]
    described = []
    for name, view in views.specs.items():
        own = [matrix for key, matrix in views.matrices.items() if view_of(key) == name and matrix.rows == PATIENT]
        (filled,) = ledger.divide(
            ledger.all, [np.logical_or.reduce([np.diff(matrix.values.indptr) > 0 for matrix in own])]
        )
        uses = views.uses.get(name, {})
        described.append(
            {
                "view": name,
                "kind": view.kind,
                "window": view.window,
                "columns": Setting(sum(matrix.shape[1] for matrix in own)),
            }
            | {"episodes": filled, "events": _split_up(ledger, totals[sum(uses.values())], uses)[1]}
        )
    graph = []
    for name, found in views.coverage.items():
        shares = {}
        for unit in ("codes", "events"):
            total, ways = _split_up(ledger, None, found[unit])
            shares[unit] = {way: share(count, total) for way, count in ways.items()}
        graph.append({"view": name, "tolerance": Setting(found["tolerance"])} | shares)
    found = {"tables": tables, "codes": codes, "events": _split_up(ledger, events, raw["events"])[1]}
    return found | {"views": described, "graph": graph, "remarks": raw["remarks"]}


def overview(prepared: Prepared, study: spec.Study, strata: dict[str, np.ndarray], ledger: Ledger) -> dict[str, Any]:
    """`strata` are Table 1's columns, in place of the cohort's groups."""
    totals = _Totals(ledger)
    return {"cohort": _cohort(prepared, study, strata, totals), "data": _data(prepared, totals)}


def _moments(values: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of these rows with each column, and the mean of those."""
    given, sums = column_totals(values, rows)
    return given / len(rows), sums / np.maximum(given, 1)


def baseline(prepared: Prepared) -> dict[str, Any]:
    """What a later `apply` compares new patients with, rounded so that it holds no small count."""
    train, found = prepared.having("split", "train"), {}
    for name, matrix in prepared.views.matrices.items():
        if matrix.rows == PATIENT:
            shares, means = _moments(matrix.values, np.flatnonzero(train))
            common = np.minimum(shares, 1 - shares * (matrix.kind != "numbers")) * train.sum() > 20
            found[name] = {
                "shares": np.where(common, shares.round(2), -1),
                "means": np.where(common, means.round(2), 0),
            }
            found[name]["cells"] = round(shares.sum(), 1)
    return found


def drift(prepared: Prepared, before: dict[str, Any], ledger: Ledger) -> dict[str, Any]:
    """Standardised differences from the training rows: in how many have a code, and in the mean of a number."""
    everyone, views, features = ledger.rows(ledger.all), [], []
    for name, usual in before.items():
        matrix = prepared.views.matrices.get(name)
        cells = 0 if matrix is None else matrix.values.nnz
        row = {
            "view": name,
            "missing": not cells,
            "training": Figure(usual["cells"]),
            "here": Figure(round(cells / len(prepared), 1), rests_on=[everyone]),
        }
        views.append(row | {"drifted": Setting(0)})
        if matrix is None or not cells:
            continue
        (shares, means), numeric = _moments(matrix.values, np.arange(len(prepared))), matrix.kind == "numbers"
        spread = np.sqrt(np.maximum((shares * (1 - shares) + usual["shares"] * (1 - usual["shares"])) / 2, 0.01))
        gaps = np.where(
            usual["shares"] < 0,
            0,
            (means - usual["means"]) * (shares > 0) if numeric else (shares - usual["shares"]) / spread,
        )
        gaps[
            np.abs(gaps)
            < np.maximum(_DRIFTED, 3 / np.sqrt(len(prepared) * np.where(numeric, np.maximum(shares, 1e-9), 1)))
        ] = 0
        views[-1]["drifted"] = Figure(int(np.count_nonzero(gaps)), rests_on=[everyone])
        for i in (i for i in np.argsort(-np.abs(gaps), kind="stable")[:8] if gaps[i]):
            (have,) = ledger.divide(ledger.all, [matrix.values[:, [i]].toarray()[:, 0] != 0])
            gap = Figure(gaps[i], rests_on=[have]) if numeric else Figure(gaps[i], (have, everyone))
            features.append({"view": name, "feature": prepared.views.labels[name][i], "difference": gap})
    return {"views": views, "features": sorted(features, key=lambda row: -abs(row["difference"].value))[:15]}
