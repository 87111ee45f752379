"""Plotly figures, as plain dicts. The colours are those of Okabe and Ito, and lines also differ by dash."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from phenoweave.report.blocks import Block

COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#44AA99",
    "#555555",
    "#AA4499",
)
_DASHES = ("solid", "dash", "dot", "dashdot")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x", "star")
_GREY = {"color": "#8a94a0", "width": 1, "dash": "dash"}
Points = Sequence[tuple[Any, Any]]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def label(name: str, width: int = 200, lines: int = 2) -> str:
    """Plotly reads tags in text, so users' text is escaped."""
    return "<br>".join(
        html.escape(line, quote=False) for line in textwrap.wrap(name, width, max_lines=lines, placeholder="…")
    )


def chart(
    title: str,
    traces: list[dict[str, Any]],
    x: dict[str, Any],
    y: dict[str, Any],
    note: str = "",
    height: int = 340,
    **layout: Any,
) -> Block | None:
    if not traces:
        return None
    axis = {"automargin": True, "gridcolor": "#e9edf1", "zeroline": False, "linecolor": "#c4ccd4"}
    x, y = (axis | own | {"title": {"text": own.get("title", ""), "standoff": 8}} for own in (x, y))
    frame = {
        "xaxis": x,
        "yaxis": y,
        "height": height,
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#27313b"},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": 11}},
        "showlegend": sum(trace.get("showlegend", True) for trace in traces) > 1,
    }
    return {"type": "chart", "title": title, "note": note, "figure": {"data": traces, "layout": frame | layout}}


def lines(named: Mapping[str, Points], mode: str = "lines+markers", shape: str = "linear") -> list[dict[str, Any]]:
    """Points with a hidden coordinate are left out."""
    traces = []
    for i, (name, points) in enumerate(named.items()):
        if shown := [point for point in points if None not in point]:
            line = {
                "color": colour(i),
                "dash": _DASHES[i % len(_DASHES)],
                "width": 2.5 if i == 0 else 1.7,
                "shape": shape,
            }
            marker = {"size": 9 if mode == "markers" else 5, "symbol": _SYMBOLS[i % len(_SYMBOLS)], "color": colour(i)}
            traces.append(
                {
                    "name": label(name),
                    "x": [x for x, _ in shown],
                    "y": [y for _, y in shown],
                    "mode": mode,
                    "line": line,
                    "marker": marker,
                }
            )
    return traces


def guide(points: Points, name: str = "") -> dict[str, Any]:
    shown = [point for point in points if None not in point]
    return {
        "name": name,
        "x": [x for x, _ in shown],
        "y": [y for _, y in shown],
        "mode": "lines",
        "line": _GREY,
        "showlegend": bool(name),
        "hoverinfo": "skip",
    }


def _categories(names: Sequence[str], width: int = 26) -> dict[str, Any]:
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [label(name, width) for name in names],
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "tickfont": {"size": 11},
        "ticksuffix": " ",
    }


def bars(title: str, values: Sequence[tuple[str, float | None]], x: str, note: str = "") -> Block | None:
    shown = [(name, value) for name, value in values if value is not None]
    trace: dict[str, Any] = {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(shown))),
        "x": [value for _, value in shown],
        "hoverinfo": "text+x",
    }
    trace |= {
        "hovertext": [label(name, 50, 4) for name, _ in shown],
        "marker": {"color": [COLOURS[5 * (value < 0)] for _, value in shown]},
    }
    return chart(
        title,
        [trace] * bool(shown),
        {"title": x, "zeroline": True},
        _categories([name for name, _ in shown]),
        note,
        70 + 30 * len(shown),
    )


def forest(title: str, estimates: Sequence[tuple[str, dict[str, Any]]], x: str, note: str = "") -> Block | None:
    shown = [(name, found) for name, found in estimates if None not in (found["value"], found["low"], found["high"])]
    errors = {
        "array": [f["high"] - f["value"] for _, f in shown],
        "arrayminus": [f["value"] - f["low"] for _, f in shown],
        "width": 0,
        "color": COLOURS[0],
    }
    trace = {
        "mode": "markers",
        "x": [f["value"] for _, f in shown],
        "y": list(range(len(shown))),
        "error_x": errors,
        "hoverinfo": "x",
    }
    trace["marker"] = {"size": 9, "color": COLOURS[0]}
    return chart(
        title, [trace] * bool(shown), {"title": x}, _categories([name for name, _ in shown]), note, 80 + 32 * len(shown)
    )


def heat_map(
    title: str, rows: Sequence[str], columns: Sequence[str], shares: Sequence[Sequence[float | None]], note: str
) -> Block | None:
    trace = {"type": "heatmap", "z": shares, "x": columns, "zmin": 0, "xgap": 2, "ygap": 2, "hoverongaps": False}
    trace |= {
        "colorscale": [[0, "#f1f6fa"], [0.5, "#6fb0d8"], [1, "#08406b"]],
        "colorbar": {"tickformat": ".0%", "thickness": 10, "outlinewidth": 0},
    }
    trace |= {
        "text": [[label(row, 50, 4)] * len(columns) for row in rows],
        "hovertemplate": "Subtype %{x}<br>%{text}<br>%{z:.1%}<extra></extra>",
    }
    x = {"title": "Subtype", "type": "category", "showgrid": False, "tickangle": 0}
    return chart(title, [trace] * bool(rows), x, _categories(rows), note, 90 + 29 * len(rows), plot_bgcolor="#d9d4cc")


def density(title: str, found: dict[str, Any], note: str = "", height: int = 440) -> Block | None:
    """A square for each bin, larger where it holds more, in the colour and with the number of its commonest subtype."""
    bins = [one for one in found["bins"] if one["episodes"] is not None]
    most, several = max((one["episodes"] for one in bins), default=1), len({one["subtype"] for one in bins}) > 1
    side = min(height - 30, 320) / found["side"]
    trace = {
        "mode": "markers+text" if several else "markers",
        "x": [one["x"] for one in bins],
        "y": [one["y"] for one in bins],
        "text": [f"{one['subtype']:.0f}" for one in bins],
        "textfont": {"size": int(min(13, max(7, side / 2))), "color": "#fff"},
        "hovertext": [
            f"{one['episodes']:,} episodes" + f", mostly subtype {one['subtype']:.0f}" * several for one in bins
        ],
        "hoverinfo": "text",
        "marker": {
            "symbol": "square",
            "opacity": 1,
            "size": [side * (0.55 + 0.55 * (one["episodes"] / most) ** 0.5) for one in bins],
            "color": [colour(int(one["subtype"])) for one in bins],
        },
    }
    axis = {"visible": False, "range": [-0.7, found["side"] - 0.3], "constrain": "domain"}
    return chart(title, [trace] * bool(bins), axis, axis | {"scaleanchor": "x"}, note, height)
