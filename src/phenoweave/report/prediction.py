"""The sections about a prediction."""

from collections.abc import Iterator
from typing import Any

from phenoweave.report import charts, words
from phenoweave.report.blocks import Block, section, side_by_side, table
from phenoweave.report.words import METRICS, count, estimate, number, percent

_BINS = "Each step holds at least 11 people of each class, so curves are coarser than the figures."


def _curves(found: dict[str, Any]) -> Iterator[Block | None]:
    curves = {words.METHODS[name]: points for name, points in found["curves"].items() if points}

    def traces(x: str, y: str, first: Any = (), last: Any = ()) -> list[dict[str, Any]]:
        return charts.lines({name: [*first, *((p[x], p[y]) for p in points), *last] for name, points in curves.items()})

    roc, unit = traces("false_positive_rate", "sensitivity", [(0, 0)], [(1, 1)]), {"range": [-0.02, 1.02]}
    yield charts.chart(
        "ROC",
        roc and [*roc, charts.guide([(0, 0), (1, 1)])],
        {"title": "1 − specificity"} | unit,
        {"title": "Sensitivity"} | unit,
        _BINS,
    )
    recall = traces("sensitivity", "precision", last=[(1, found["prevalence"])])
    yield charts.chart("Precision and recall", recall, {"title": "Recall"} | unit, {"title": "Precision"} | unit)
    yield _calibration(found)
    benefit, own = traces("threshold", "net_benefit"), found["curves"][found["model"]]
    top = max((y for trace in benefit for y in trace["y"]), default=0)
    everyone = charts.guide([(p["threshold"], p["net_benefit_of_all"]) for p in own], "Treat all")
    y = {"title": "Net benefit", "range": [-0.1 * top, 1.15 * top], "zeroline": True}
    yield charts.chart(
        "Decision curve",
        benefit and [*benefit, everyone],
        {"title": "Threshold", "rangemode": "tozero"},
        y,
        "Treating nobody has a net benefit of zero.",
    )


def _calibration(found: dict[str, Any]) -> Block | None:
    traces = charts.lines({"Model": [(p["predicted"], p["observed"]) for p in found["calibration"]]})
    if not traces or len(traces[0]["x"]) < 2:
        return None
    ends = [function([*traces[0]["x"], *traces[0]["y"]]) for function in (min, max)]
    axes = ("Confidence", "Share correct") if found["task"] == "multiclass" else ("Predicted", "Observed")
    return charts.chart(
        "Calibration",
        [*traces, charts.guide(list(zip(ends, ends)))],
        {"title": axes[0]},
        {"title": axes[1]},
        "Points on the dashed line are well calibrated.",
    )


def _comparison(found: dict[str, Any]) -> Block | None:
    main, names = found["main_metric"], list(found["metrics"][found["model"]])
    rows = [
        [words.method(method, found["task"]), *(estimate(own[name]) for name in names)]
        + [estimate(found["differences"][method]) if method in found["differences"] else ""]
        + ([percent(found["weights"][method]) if method in found["weights"] else ""] if "weights" in found else [])
        for method, own in found["metrics"].items()
    ]
    header = [
        "Method",
        *(METRICS[name] for name in names),
        f"Gain in {METRICS[main]} of the first over this",
        *["Weight in the blend"] * ("weights" in found),
    ]
    rows = [[cell.replace(" (", "\n(") for cell in row] for row in rows]
    return table(
        "Methods compared",
        header,
        rows,
        "95% intervals from resampling subjects. Differences are paired. "
        "The first row is the model whose predictions are saved.",
    )


def performance_section(found: dict[str, Any]) -> Block:
    main = METRICS[found["main_metric"]]
    at, classes = found.get("at_threshold"), found.get("classes", [])
    measures = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
    subgroups = [(f"{words.title(row['attribute'])}: {row['level']}", row) for row in found["subgroups"]]
    return section(
        "Prediction",
        _comparison(found),
        side_by_side(*(_curves(found) if found["task"] == "binary" else [_calibration(found)])),
        at
        and table(
            "At the threshold",
            ["Threshold", *measures.values(), "F1"],
            [[words.brief(at["threshold"]), *(percent(at[name]) for name in measures), number(at["f1"])]],
            "Chosen on validation rows, where sensitivity plus specificity was highest.",
            0,
        ),
        table(
            "Classes",
            ["Class", "Episodes", "Recall", "Precision"],
            (
                [row["class"], count(row["episodes"]), percent(row["recall"]), percent(row["precision"])]
                for row in classes
            ),
            "Classes with fewer than 11 subjects are not listed.",
        ),
        side_by_side(
            charts.forest("By subgroup", subgroups, main),
            table(
                "Subgroups",
                ["", "Episodes", main],
                ([name, count(row["episodes"]), estimate(row)] for name, row in subgroups),
            ),
        ),
    )


def drivers_section(found: dict[str, Any]) -> Block:
    unit = "Change in the value" if found["task"] == "regression" else "Change in the chance"
    features = [
        (f"Higher {row['feature']}" if row["numeric"] else row["feature"], row["effect"])
        for row in sorted(found["features"][:15], key=lambda row: -(row["effect"] or 0))
    ]
    note = (
        "The features that weigh most over all patients, and their mean effect on those who have them. "
        "These are associations, not causes."
    )
    return section(
        "What drives it",
        side_by_side(
            charts.bars("By feature", features, unit, note),
            charts.bars(
                "By view",
                [
                    (words.title(row["view"]), row["fall"])
                    for row in sorted(found["views"], key=lambda row: -(row["fall"] or 0))
                ],
                f"Fall in {METRICS[found['main_metric']]} when shuffled",
            ),
        ),
    )


def grid_section(found: dict[str, Any]) -> Block:
    rows, main = found["grid"], found["main_metric"]
    by_view: dict[str, Any] = {}
    by_method: dict[str, Any] = {}
    for row in rows:
        name = row["method"] + ("" if row["classifier"] == "its own head" else f" + {row['classifier']}")
        by_view.setdefault(name, []).append((charts.label(row["views"], 14), row["metrics"][main]))
        by_method.setdefault(row["views"], []).append((row["metrics"][main], charts.label(name, 20)))
    names = list(rows[0]["metrics"])
    lines = (
        [row["views"], row["method"], row["classifier"], *(number(row["metrics"][name]) for name in names)]
        for row in rows
    )
    return section(
        "The first paper's grid",
        side_by_side(
            charts.chart("By view", charts.lines(by_view), {"type": "category"}, {"title": METRICS[main]}, height=460),
            charts.chart(
                "By method",
                charts.lines(by_method, "markers"),
                {"title": METRICS[main]},
                {"type": "category", "autorange": "reversed"},
                height=460,
            ),
        ),
        table(
            "Views, methods and classifiers",
            ["Views", "Method", "Classifier", *(METRICS[name] for name in names)],
            lines,
            "One split and one seed, with the paper's settings unless a row says otherwise.",
            3,
        ),
    )
