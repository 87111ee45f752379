"""What `check` and `run` print. It is for the researcher's own eyes, so `check` hides no small count."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from phenoweave.cli.terminal import say, table

if TYPE_CHECKING:
    from phenoweave.study.checking import Checked
    from phenoweave.study.result import Result


def attrition(steps: Sequence[Sequence[Any]]) -> None:
    rows = [(steps[0][0], "", "", *steps[0][1:])]
    rows += [
        (after[0], before[1] - after[1], max(before[2] - after[2], 0), *after[1:]) for before, after in pairwise(steps)
    ]
    table("Cohort", ("Step", "Subjects out", "Episodes out", "Subjects", "Episodes"), rows)


def checked(found: "Checked") -> None:
    quality, views, rows = found.prepared.quality, found.prepared.views, found.prepared.rows
    table(
        "Tables",
        ("Table", "Used", "Left out"),
        (
            (t["table"], t["used"], "; ".join(f"{n:,} {reason}" for reason, n in t["left_out"].items()))
            for t in quality["tables"]
        ),
    )
    codes = (
        (c["kind"], c["system"], c["codes"], c["events"], c["unknown"] if c["checked"] else "")
        for c in quality["codes"]
    )
    table("Codes", ("Kind", "System", "Codes", "Events", "Events with an unknown code"), codes)
    attrition([list(step.values()) for step in quality["attrition"]])
    table("Events", ("", "Events"), quality["events"].items() if quality["codes"] else ())
    for title, column in (("Groups", "group"), ("Split", "split")):
        table(title, ("", "Episodes"), sorted(Counter(rows[column].drop_null().to_pylist()).items()))
    sizes = ((name, m.shape[0], m.shape[1], m.values.nnz) for name, m in views.matrices.items())
    table("Views", ("Matrix", "Rows", "Columns", "Cells"), sizes)
    links = (
        (
            name,
            *(f"{1 - own[unit]['none'] / max(sum(own[unit].values()), 1):.0%}" for unit in ("codes", "events")),
            f"{own['tolerance'] or ''}",
        )
        for name, own in views.coverage.items()
    )
    table("Graph", ("View", "Codes linked", "Events linked", "GRA error bound"), links)
    for remark in quality["remarks"]:
        say(f"Note: {remark}")
    if found.task:
        say(f"The prediction task is {found.task}.")


def finished(result: "Result") -> None:
    from phenoweave.report.summary import sentences, warnings

    for line in (*warnings(result.results), *sentences(result.results)):
        say(line)
    say(f"Report: {result.report}")
