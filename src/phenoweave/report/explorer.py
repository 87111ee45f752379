"""The patient-level map. It shows ids, so it belongs in `private/`."""

import numpy as np
import pyarrow as pa

from phenoweave.report import charts
from phenoweave.report.page import template

_MOST_DOTS = 6_000


def explorer(dots: pa.Table) -> str:
    rows = dots.take(np.arange(0, len(dots), -(-len(dots) // _MOST_DOTS))).to_pylist()
    traces = []
    for subtype in sorted({row["subtype"] for row in rows}):
        own = [row for row in rows if row["subtype"] == subtype]
        places = {axis: [round(row[axis], 4) for row in own] for axis in "xy"}
        style = {
            "mode": "markers",
            "hoverinfo": "text+name",
            "marker": {"size": 5, "opacity": 0.7, "color": charts.colour(subtype)},
        }
        traces.append(
            {"name": f"Subtype {subtype}", "text": [charts.label(row["episode_id"]) for row in own]} | places | style
        )
    note = f"{len(rows):,} episodes, by t-SNE. Point at one for its id, which `phenoweave similar` takes."
    return template("explorer.html").render(
        title="Patient map", map=charts.chart("Episodes", traces, {"visible": False}, {"visible": False}, note, 720)
    )
