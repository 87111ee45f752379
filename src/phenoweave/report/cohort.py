"""The sections about who was studied and what was read."""

from typing import Any

from phenoweave.report import charts
from phenoweave.report.blocks import Block, by_group, section, side_by_side, table, text
from phenoweave.report.words import count, number, percent, title


def _size(subjects: int | None, episodes: int | None, one_each: bool) -> str:
    return f"{count(subjects)} subjects" + ("" if one_each else f" · {count(episodes)} episodes")


def _flow(cohort: dict[str, Any], split: bool) -> Block:
    steps = cohort["attrition"]
    one_each = all(step["subjects"] == step["episodes"] for step in steps)
    boxes = [
        {
            "title": "In the data" if i == 0 else "In the cohort" if i == len(steps) - 1 else "",
            "size": _size(step["subjects"], step["episodes"], one_each),
        }
        | ({"reason": step["step"], "left": _size(step["subjects_left"], step["episodes_left"], one_each)} if i else {})
        for i, step in enumerate(steps)
    ]
    rows: list[dict[str, Any]] = [cohort["groups"], cohort["split"] if split else {}]
    return {
        "type": "flow",
        "boxes": boxes,
        "ends": [[(title(name), f"{count(n)} episodes") for name, n in row.items() if n != 0] for row in rows if row],
    }


def cohort_section(results: dict[str, Any]) -> Block:
    cohort, one = results["cohort"], results["cohort"]["table_one"]
    columns = [f"{title(column['name'])}\nn = {count(column['episodes'])}" for column in one["columns"]]
    note = "Counts are episodes. An age of 90 stands for 90 or over, and is left out of means."
    return section(
        "Cohort",
        _flow(cohort, cohort["split"]["test"] != 0 != cohort["split"]["train"]),
        by_group("Table 1", columns, one["rows"], note),
    )


def data_section(results: dict[str, Any]) -> Block:
    data = results["data"]
    tables = (
        [
            t["table"],
            "; ".join(f"{reason}: {count(n)}" for reason, n in t["left_out"].items()),
            count(t["read"]),
            count(t["used"]),
        ]
        for t in data["tables"]
    )
    codes = (
        [
            title(c["kind"]),
            c["system"],
            count(c["codes"]),
            count(c["events"]),
            count(c["unknown"]) if "unknown" in c else "",
        ]
        for c in data["codes"]
    )
    views = (
        [
            title(v["view"]),
            v["window"] if v["kind"] != "attributes" else "",
            count(v["columns"]),
            count(v["episodes"]),
            *(count(v["events"][way]) if v["events"] else "" for way in ("own column", "through an ancestor", "other")),
        ]
        for v in data["views"]
    )
    graph = (
        [title(g["view"]), title(unit), *map(percent, g[unit].values()), f"{g['tolerance'] or ''}"]
        for g in data["graph"]
        for unit in ("codes", "events")
    )
    events = data["events"]
    fate = (
        f"Of the coded events, {count(events['usable'])} could be used, {count(events['not known in time'])} were not "
        f"known in time or fell outside every episode, and {count(events['outside the cohort'])} belong to people "
        "outside the cohort."
    )
    return section(
        "Data quality",
        *(text(remark, "note") for remark in data["remarks"]),
        table(
            "Rows read",
            ["Table", "Left out", "Read", "Used"],
            tables,
            "In a table with several columns of codes, each filled cell counts as a row.",
            2,
        ),
        table("Codes", ["Kind", "System", "Codes", "Events", "With a code unknown to ICD"], codes, fate, 2),
        table(
            "Views",
            [
                "View",
                "Window",
                "Columns",
                "Episodes",
                "Events with their own column",
                "Counted as an ancestor",
                "Counted as other",
            ],
            views,
            words_in=2,
        ),
        table(
            "Links to the knowledge graph",
            ["View", "Share of", "By cross-reference", "By parent code", "By name", "Not linked", "GRA error bound"],
            graph,
            words_in=2,
        ),
    )


def drift_section(drift: dict[str, Any]) -> Block:
    views = (
        [title(v["view"]), number(v["training"], 1), number(v["here"], 1), count(v["drifted"])] for v in drift["views"]
    )
    note = (
        "A feature has drifted if it differs from the training rows by 0.2 standard deviations, "
        "and by more than chance."
    )
    return section(
        "Drift",
        side_by_side(
            table("Features for each episode", ["View", "In training", "Here", "Drifted"], views, note),
            charts.bars(
                "Features that drifted most",
                [(f["feature"], f["difference"]) for f in drift["features"]],
                "Standardised difference",
            ),
        ),
    )
