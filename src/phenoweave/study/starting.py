"""Writes a commented study for a folder or file of records."""

import os
from pathlib import Path
from typing import Any

import yaml

from phenoweave import engines, readers, spec
from phenoweave.clock import DAY
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.proposing import propose
from phenoweave.readers.recognising import recognise
from phenoweave.tables import formats

_FEWEST_DEATHS = 10
_MORTALITY = """\
# Death in the episode, from what is known 24 hours after it starts.
predict:
  label: {outcome: death}
  at: 24h
"""
_PREDICTION = """\
# To predict something, remove the # from the next two lines and name the column that holds it.
# predict:
#   label: {{column: {column}}}
"""
_REST = """\
# Kinds of patient. Remove these two lines to skip them, or give k a number.
subtypes:
  k: auto

# Who is in: every episode, unless you add rules such as these.
# cohort:
#   require: [{age: [18, 85]}]
"""


def _flow(settings: Any, folder: Path) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if item}
        return Path(os.path.relpath(value.resolve(), folder.resolve())).as_posix() if isinstance(value, Path) else value

    return yaml.safe_dump(
        [plain(settings)], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6
    ).strip()[1:-1]


def _has_deaths(data: spec.Data) -> bool:
    with engines.opened() as engine:
        readers.read(data, engine, people_only=True)
        died = "COALESCE(e.died, s.death BETWEEN e.began AND e.ended)"
        query = (
            "SELECT COUNT(*) FROM episodes e JOIN subjects s ON s.subject = e.subject "
            f"WHERE {died} AND e.ended > e.began + {DAY}"
        )
        return bool(engine.value(query) >= _FEWEST_DEATHS)


def _own_tables(path: Path, folder: Path) -> tuple[str, list[str]]:
    proposal = propose(path)
    lines = [
        "# This mapping is a guess from the columns' names and values. Read it through before you rely on it.",
        "data:",
    ]
    lines += [
        f"  {name}: {_flow(proposal.data[name], folder)}" for name in ("subjects", "episodes") if name in proposal.data
    ]
    lines += ["  events:"] * bool(proposal.data["events"]) + [
        f"    - {_flow(events, folder)}" for events in proposal.data["events"]
    ]
    for title, names in (
        ("Kept out of the attributes, because they may give an outcome away", proposal.late),
        ("Not read", proposal.unread),
    ):
        lines += [f"  # {title}: {_flow(names, folder)}"] * bool(names)
    return "\n".join(lines), proposal.late


def write_study(path: Path, out: Path, label: str | None = None) -> str:
    """Returns the layout that was found, in words."""
    if out.exists():
        raise PhenoweaveError(f"{out} already exists. Name another file with --out.")
    layout, predict, rest = recognise(formats.existing(path)), "", _REST
    late: list[str] = []
    if layout:
        data = f"data:\n  format: {layout}\n  path: {_flow(path, out.parent)}"
        if layout.startswith(("mimic", "eicu")) and not label and _has_deaths(spec.Data(format=layout, path=path)):
            predict = _MORTALITY
        elif layout in ("omop", "fhir"):
            rest = (
                _REST.partition("# Who")[0]
                + "# One row for each person. Remove these two lines to study single visits.\ncohort:\n  episodes: "
                "whole\n"
            )
    else:
        data, late = _own_tables(path, out.parent)
    if label:
        predict = f"predict:\n  label: {_flow({'column': label}, out.parent)}\n"
    predict = predict or _PREDICTION.format(column=_flow(late[-1], out.parent) if late else "COLUMN")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(
        f"# Paths are relative to this file. `phenoweave check` shows what it gives.\n{data}\n\n{predict}\n{rest}",
        "utf-8",
    )
    return layout or "your own tables"
