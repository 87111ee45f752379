"""The sections about subtypes."""

from collections.abc import Iterator
from typing import Any

from phenoweave.report import charts, words
from phenoweave.report.blocks import Block, by_group, folded, section, side_by_side, table, text
from phenoweave.report.words import count, number, percent

_TESTS = (
    "Effect is Cramér's V, or for numbers the correlation ratio. Tests use one episode for each subject; "
    "q is the Benjamini-Hochberg value over all tests of this report."
)
_LEVELS = {"category": "by category", "group": "by group", "single": "one by one"}
_MAP = "t-SNE of the embedding, in bins of 11 or more; larger squares hold more patients."


def _cards(found: dict[str, Any]) -> Block:
    cards = [
        {"number": card["subtype"], "name": card["name"], "colour": charts.colour(int(card["subtype"]))}
        | {
            "facts": (
                f"{count(card['episodes'])} episodes ({percent(card['share'])}) · stability "
                f"{number(card['stability'], 2)} · confidence {number(card['confidence'], 2)}"
            )
        }
        | {
            "traits": [
                (t["trait"], f"{t['inside']:.0%}", words.HIDDEN if t["outside"] is None else f"{t['outside']:.0%}")
                for t in card["traits"]
                if t["inside"] is not None
            ][:5]
        }
        for card in found["cards"]
    ]
    return {"type": "cards", "cards": cards}


def _tables(tables: list[dict[str, Any]], groups: list[str]) -> Iterator[Block | None]:
    for one in tables:
        note = (
            "They rise with the amount of care, so they are not tested."
            if one["circular"]
            else "The clustering never saw these."
        )
        note = "These built the subtypes, so they differ by construction." if one["used"] else note
        yield by_group(
            f"{words.title(one['kind'])} {_LEVELS[one['level']]}",
            groups,
            one["rows"],
            f"The {len(one['rows'])} that differ most. {note}",
        )


def _survival(found: dict[str, Any] | None) -> Block | None:
    if not found:
        return None
    lines = {
        f"Subtype {i}": [(0, 1), *((point["day"], point["surviving"]) for point in line)]
        for i, line in enumerate(found["lines"])
    }
    traces = [trace for trace in charts.lines(lines) if len(trace["x"]) > 1]
    note = (
        "Kaplan-Meier estimates after every 11 deaths or more, among those alive when the features' window ended. "
        f"Log-rank p {words.p_value(found['p'])}, q {words.p_value(found['q'])}."
    )
    return charts.chart(
        "Survival", traces, {"title": "Days after the features' window"}, {"title": "Alive", "tickformat": ".0%"}, note
    )


def map_chart(results: dict[str, Any]) -> Block | None:
    return charts.density("Map of the patients", results["map"], _MAP)


def subtype_sections(results: dict[str, Any]) -> Iterator[Block]:
    found = results["subtypes"]
    curves = {
        name: [(point["k"], point[key]) for point in found["stability"]]
        for name, key in (("These data", "data"), ("Shuffled", "shuffled"))
    }
    note = "The mean overlap (Jaccard) of clusters between resamples of the patients."
    stability = charts.chart(
        "Stability against k",
        charts.lines(curves),
        {"title": "Number of subtypes", "dtick": 1},
        {"title": "Stability", "range": [0, 1.03]},
        note,
        440,
    )
    strength = (
        f"The strongest pattern in {words.series(found['views'])} is {number(found['strength_against_shuffled'], 2)} "
        "times that in shuffled data which keep each patient's amount of care and each code's frequency."
    )
    if found["k"] == 1:
        yield section("Subtypes", text(strength), side_by_side(map_chart(results), stability))
        return
    care = (
        ""
        if found["care_explained"] is None
        else f" Subtypes explain {percent(found['care_explained'])} of the variation in the amount of care."
    )
    groups, heat = [f"Subtype {card['subtype']}" for card in found["cards"]], found["heat_map"]
    shares = [[cell["share"] for cell in row["cells"]] for row in heat]
    yield section(
        "Subtypes",
        text(strength + care),
        _cards(found),
        charts.heat_map(
            "What sets them apart",
            [row["variable"] for row in heat],
            [card["subtype"] for card in found["cards"]],
            shares,
            "The share of each subtype with each trait. Grey cells are hidden.",
        ),
        side_by_side(map_chart(results), stability),
    )
    yield section(
        "Checks on the subtypes",
        text(_TESTS),
        by_group("Outcomes by subtype", groups, found["outcomes"]),
        _survival(found["survival"]),
        by_group("Attributes by subtype", groups, found["attributes"]),
        *(folded(block["title"], block) for block in _tables(found["tables"], groups) if block),
        *map(_cases, found.get("case_control", [])),
    )


def _cases(found: dict[str, Any]) -> Block | None:
    names = [f"{side} of subtype {cluster}" for side, cluster in zip(("Controls", "Cases"), found["clusters"])]
    columns = [f"{name}\nn = {count(n)}" for name, n in zip(names, found["episodes"])]
    caveat = (
        None if found["pure"] else text("No subtype is 70% cases, so the one with the largest share stands in.", "note")
    )
    return folded(f"{names[1]} against {names[0].lower()}", caveat, *_tables(found["tables"], columns))


def grid_section(grid: dict[str, Any]) -> Block:
    by_k, by_alpha = ([row for row in grid["rows"] if (row["alpha"] is None) == wanted] for wanted in (True, False))
    measures = {
        key: name
        for key, name in {
            "purity": "Purity",
            "silhouette": "Silhouette",
            "ami": "AMI",
            "case_dominated": "Case-dominated clusters",
        }.items()
        if key in by_k[0]
    }

    def against(rows: list[dict[str, Any]], x: str, key: str) -> Block | None:
        lines: dict[str, Any] = {}
        for row in rows:
            lines.setdefault(row["method"], []).append((row[x], row[key]))
        return charts.chart(
            f"{measures[key]} against {x}",
            charts.lines(lines),
            {"title": x},
            {"title": measures[key]},
            height=380 if x == "k" else 260,
        )

    lines = (
        [
            row["method"],
            str(row["k"]),
            f"{row['alpha']}".replace("None", ""),
            *(number(row[key], 3 * (key != "case_dominated")) for key in measures),
        ]
        for row in grid["rows"]
    )
    return section(
        "The second paper's grid",
        text(
            "Each silhouette is taken in the method's own space. "
            "A clustering loss raises it merely by drawing points together, so it is no reason to choose a method."
        ),
        side_by_side(
            *(
                against(rows, x, key)
                for rows, x in ((by_k, "k"), (by_alpha, "alpha"))
                for key in ("purity", "silhouette")
                if key in measures
            )
        ),
        side_by_side(
            *(charts.density(f"t-SNE: {method}", found, height=350) for method, found in grid["maps"].items())
        ),
        folded("All figures", table("Methods, k and alpha", ["Method", "k", "Alpha", *measures.values()], lines)),
    )
