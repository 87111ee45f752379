"""FHIR R4, as bulk NDJSON or as bundles. Resources are streamed into flat tables for the one table reader."""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from phenoweave.engines import Engine
from phenoweave.errors import PhenoweaveError
from phenoweave.progress import track
from phenoweave.readers import fhir_resources as fhir
from phenoweave.readers.catalog import Catalog, stem_and_suffix
from phenoweave.readers.plan import Lookup, Mapped, Plan
from phenoweave.readers.records import Tally
from phenoweave.spec import Episodes, Events, Source, Subjects

SUFFIXES = (".ndjson", ".jsonl", ".json")
_COLUMNS = (
    "id key subject episode time known void system code name aliases value unit text drug birth death sex race start "
    "end visit_type died"
)
_SCHEMA = pa.schema((name, pa.string()) for name in _COLUMNS.split())
_VOID = {"not carried out, unconfirmed or entered in error": "{void} IS NOT NULL"}


class _Tables(ExitStack):
    """A Parquet file of text for each type of resource."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.paths: dict[str, Path] = {}
        self._folder = folder
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._rows: dict[str, list[fhir.Row]] = defaultdict(list)

    def add(self, name: str, rows: list[fhir.Row]) -> None:
        self._rows[name] += [{key: str(value) for key, value in row.items() if value is not None} for row in rows]
        if len(self._rows[name]) >= 20_000:
            self.flush()

    def flush(self) -> None:
        for name, rows in self._rows.items():
            if name not in self._writers:
                self.paths[name] = self._folder / f"fhir_{name}.parquet"
                self._writers[name] = self.enter_context(pq.ParquetWriter(self.paths[name], _SCHEMA))
            self._writers[name].write_table(pa.Table.from_pylist(rows, _SCHEMA))
        self._rows.clear()


def _add(tables: _Tables, resource: fhir.Resource, url: str | None) -> bool:
    kind = resource["resourceType"]
    if kind in fhir.CLINICAL:
        tables.add(kind, fhir.event_rows(resource))
    elif kind == "Medication":
        tables.add(kind, [fhir.coded(resource.get("code")) | {"key": key} for key in fhir.keys(resource, url)])
    elif kind in ("Patient", "Encounter"):
        own = {"id": resource.get("id") or url}
        tables.add(kind, [own | (fhir.patient_row if kind == "Patient" else fhir.encounter_row)(resource)])
        tables.add(f"{kind}_keys", [own | {"key": key} for key in fhir.keys(resource, url)])
    else:
        return False
    return True


def _flatten(files: list[Path], folder: Path) -> tuple[dict[str, Path], Tally]:
    others = Tally("Other FHIR resources")
    with _Tables(folder) as tables:
        for file in track(files, "Reading FHIR"):
            for resource, url in fhir.resources_in(file, lines=stem_and_suffix(file)[1] != ".json"):
                try:
                    if not _add(tables, resource, url):
                        others.left_out["a type that holds no patient events"] += 1
                except (AttributeError, TypeError, LookupError, ValueError):
                    raise PhenoweaveError(
                        f"{file.name}: {resource['resourceType']} '{resource.get('id')}' is not valid FHIR R4. "
                        "Mend or remove it."
                    ) from None
        tables.flush()
    return tables.paths, others


def plan(catalog: Catalog, engine: Engine) -> Plan:
    files = [file for file in catalog.files if stem_and_suffix(file)[1] in SUFFIXES]
    paths, others = _flatten(files, engine.scratch)
    if "Patient" not in paths:
        raise PhenoweaveError(f"{catalog.data.path} holds no Patient resources. Check the path and the format.")

    def resolved(name: str, column: str, take: dict[str, str]) -> Lookup:
        return Lookup(Source(file=paths[name]) if name in paths else None, f"{{{column}}}", "{key}", take)

    person = resolved("Patient_keys", "subject", {"person": "{id}"})
    owner = {"owner": "COALESCE({person}, {subject})"}
    people = Subjects(file=paths["Patient"], id="id", birth="birth", death="death", attributes=["sex", "race"])
    found = Plan(Mapped(people, title="Patient"), tallies=[others], files=files)
    if "Encounter" in paths:
        columns = {"id": "id", "subject": "owner", "start": "start", "end": "end", "type": "visit_type", "died": "died"}
        visits = Episodes(file=paths["Encounter"], attributes=["visit_type"], **columns)
        found.episodes = Mapped(visits, [person], owner, _VOID, title="Encounter")
    drug = resolved("Medication", "drug", {f"drug_{name}": f"{{{name}}}" for name in ("system", "code", "name")})
    derived = owner | {f"the_{name}": f"COALESCE({{drug_{name}}}, {{{name}}})" for name in ("system", "code", "name")}
    lookups = [person, resolved("Encounter_keys", "episode", {"visit": "{id}"}), drug]
    for name, (kind, *_) in fhir.CLINICAL.items():
        if name in paths:
            settings = {"code": "the_code", "system": {"column": "the_system"}, "name": "the_name"}
            settings |= {"value": "value", "unit": "unit", "decimal": "point"} if kind == "measurement" else {}
            links = {
                "subject": "owner",
                "episode": "visit" if found.episodes else None,
                "time": "time",
                "known": "known",
            }
            spec = Events(file=paths[name], kind=kind, **links, **({"text": "text"} if kind == "note" else settings))
            found.events.append(Mapped(spec, lookups, derived, _VOID, aliases="aliases", spare=True, title=name))
    return found
