"""MEDS 0.4. A dataset that phenoweave wrote also carries its episodes, attributes and original ids."""

import json
from pathlib import Path
from typing import Any

from phenoweave.engines import Engine
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.catalog import Catalog
from phenoweave.readers.meds_codes import describe_codes
from phenoweave.readers.plan import Lookup, Mapped, Plan
from phenoweave.spec import Episodes, Events, Source, Subjects
from phenoweave.tables import Table, formats

OWN = "phenoweave"
"""The folder under `metadata` for what MEDS has no place for."""


def _own_plan(root: Path) -> Plan:
    folder = root / "metadata" / OWN
    facts = json.loads((folder / "layout.json").read_text("utf-8"))
    subjects = Subjects(file=folder / "subjects.parquet", **facts["subjects"])
    episodes = facts["episodes"] and Mapped(Episodes(file=folder / "episodes.parquet", **facts["episodes"]), exact=True)
    plan = Plan(Mapped(subjects, exact=True), episodes, [], facts["dating"], facts["deaths_known_for"], renumbered=True)
    links = {"file": root / "data", "subject": "source_subject_id", "time": "happened", "known": "time"}
    links |= {"episode": "episode_id"} if episodes else {}
    codes = describe_codes(root)
    for kind in facts["kinds"]:
        settings: dict[str, Any] = {"text": "text_value"} if kind == "note" else {"code": "code", "rank": "rank"}
        settings |= {"value": "exact_value"} if kind in facts["numeric"] else {}
        events = Events(kind=kind, **links, **settings)
        plan.events.append(Mapped(events, exact=True, spare=True, rows=f"{{kind}} = '{events.kind}'", codes=codes))
    return plan


def _subjects(engine: Engine, root: Path, data: Path) -> Mapped[Subjects]:
    """Births and deaths are events in MEDS."""
    table = Table(engine, Source(file=data), ["subject_id", "code", "time"])
    subject, moment, code = (table.cell(name) for name in ("subject_id", "time", "code"))
    marks = (
        f"MIN(CASE WHEN {code} LIKE 'MEDS_{name.upper()}%' THEN {moment} END) AS {name}" for name in ("birth", "death")
    )
    file = engine.spool_query(f"SELECT {subject} AS id, {', '.join(marks)} FROM {table.source} GROUP BY 1")
    splits = root / "metadata" / "subject_splits.parquet"
    lookups = [Lookup(Source(file=splits), "{id}", "{subject_id}", {"split": "{split}"})] if splits.is_file() else []
    return Mapped(Subjects(file=file, id="id", birth="birth", death="death"), lookups, title="MEDS subjects")


def plan(catalog: Catalog, engine: Engine) -> Plan:
    root = catalog.data.path
    if not isinstance(root, Path):
        raise PhenoweaveError("`format: meds` needs `path`, the folder that holds `data` and `metadata`.")
    if (root / "metadata" / OWN).is_dir():
        return _own_plan(root)
    data = root / "data" if (root / "data").is_dir() else formats.existing(root)
    header = formats.Parquet(data).header
    value = next((name for name in ("numeric_value", "value") if name in header), None)
    links: dict[str, Any] = {"file": data, "subject": "subject_id", "time": "time"}
    settings = {"kind": "event", "code": "code", "value": value, "unit": "unit" if "unit" in header else None}
    codes = describe_codes(root)
    events = [
        Mapped(
            Events(**links, **settings),
            uncoded="a birth or death, read with the subjects",
            exact=True,
            static=True,
            codes=codes,
        )
    ]
    if "text_value" in header:
        notes = Events(kind="note", text="text_value", **links)
        events.append(
            Mapped(notes, exact=True, spare=True, rows="UPPER({code}) LIKE '%NOTE%' AND {text_value} IS NOT NULL")
        )
    return Plan(_subjects(engine, root, data), None, events)
