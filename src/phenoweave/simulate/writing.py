"""Writes a simulated health system, a block of patients at a time, with its graph and studies that run on it."""

from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

from phenoweave.errors import PhenoweaveError
from phenoweave.progress import track
from phenoweave.simulate import world
from phenoweave.simulate.records import Block

_BLOCK = 50_000
MOST_PATIENTS = 99_999_999


def _graph() -> pa.Table:
    """Conditions of a subtype follow one another, and its drugs and its procedure treat them."""
    edges = []
    for subtype in world.SUBTYPES:
        conditions = [(f"ICD10CM:{code}", name) for code, name in subtype.conditions.items()]
        edges += [(*a, "precedes", *b) for a, b in pairwise(conditions)]
        for i, remedy in enumerate((*subtype.drugs, subtype.procedure)):
            edges += [(remedy, remedy, "treats", *condition) for condition in conditions[i::3]]
    edges += [(a, a, "precedes", b, b) for a, b in pairwise(world.GRAVE_SIGNS)]
    return pa.table(list(zip(*edges)), ["source", "source_name", "relation", "target", "target_name"])


def studies(suffix: str, notes: bool) -> dict[str, dict[str, Any]]:
    """One over whole records, which the planted subtypes can be checked against, and one for each paper."""
    links = {"subject": "patient_id", "episode": "visit_id", "time": "time"}
    events = {
        "diagnoses": {"kind": "diagnosis", "system": "icd10cm", "code": "icd10", "rank": "rank"},
        "medications": {"kind": "medication", "code": "drug"},
        "labs": {"kind": "measurement", "code": "test", "value": "value", "unit": "unit"},
    } | ({"notes": {"kind": "note", "text": "text"}} if notes else {})
    data = {
        "synthetic": True,
        "subjects": {
            "file": f"patients.{suffix}",
            "id": "patient_id",
            "birth": "birth",
            "death": "death",
            "attributes": ["sex", "region"],
        },
        "episodes": {
            "file": f"visits.{suffix}",
            "id": "visit_id",
            "subject": "patient_id",
            "start": "start",
            "end": "end",
            "type": "type",
        },
        "events": [{"file": f"{name}.{suffix}"} | links | columns for name, columns in events.items()],
    }
    death = {"label": {"outcome": "death"}, "at": "24h"}
    return {
        "study": {"data": data, "cohort": {"episodes": "whole"}, "subtypes": {"k": "auto"}},
        "mortality": {
            "data": data,
            "cohort": {"require": [{"visit_type": "inpatient"}]},
            "graph": [{"file": "graph.csv"}],
            "predict": death,
        },
        "cough": {"data": data, "cohort": {"preset": "chronic-cough"}, "subtypes": {"k": "auto"}},
    }


def simulate(
    folder: str | Path,
    patients: int = 5_000,
    seed: int = 0,
    subtypes: int = 4,
    parquet: bool = False,
    notes: bool = True,
) -> Path:
    """Write seeded synthetic records to a new or empty folder, and return the path of a study that runs on them."""
    folder, suffix = Path(folder), "parquet" if parquet else "csv"
    if not (1 <= patients <= MOST_PATIENTS and 0 <= subtypes <= len(world.SUBTYPES) and seed >= 0):
        raise PhenoweaveError(
            f"Ask for 1 to {MOST_PATIENTS:,} patients, at most {len(world.SUBTYPES)} subtypes, and a seed of 0 or more."
        )
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PhenoweaveError(f"{folder} is not empty. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        writers: dict[str, Any] = {}
        for first in track(range(0, patients, _BLOCK), "Simulating"):
            for name, table in (
                Block(first, min(_BLOCK, patients - first), max(subtypes, 1), seed).tables(notes).items()
            ):
                if name not in writers:
                    kind = pq.ParquetWriter if parquet else pyarrow.csv.CSVWriter
                    writers[name] = stack.enter_context(kind(str(folder / f"{name}.{suffix}"), table.schema))
                writers[name].write_table(table)
    pyarrow.csv.write_csv(_graph(), folder / "graph.csv")
    for name, study in studies(suffix, notes).items():
        text = yaml.safe_dump(study, sort_keys=False, default_flow_style=None, width=140)
        (folder / f"{name}.yaml").write_text(f"# These records are synthetic.\n{text}", "utf-8")
    return folder / "study.yaml"
