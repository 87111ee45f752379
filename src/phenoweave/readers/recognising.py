"""Tells a known layout from the files in a folder."""

from pathlib import Path

from phenoweave.readers.catalog import Catalog, stem_and_suffix
from phenoweave.readers.fhir_resources import resources_in
from phenoweave.readers.layouts import fhir
from phenoweave.spec import Data
from phenoweave.spec.data import Layout
from phenoweave.tables import formats
from phenoweave.tables.cells import fold

_MARKS: dict[Layout, dict[str, str]] = {
    "omop": {"person": "year_of_birth"},
    "mimic-iv": {"patients": "anchor_age", "admissions": "hadm_id"},
    "mimic-iii": {"patients": "dob", "admissions": "hadm_id"},
    "eicu": {"patient": "patientunitstayid"},
}


def recognise(path: Path) -> Layout | None:
    catalog = Catalog(Data(format="omop", path=path))
    for layout, marks in _MARKS.items():
        sources = {column: catalog.source(table) for table, column in marks.items()}
        if all(
            source and column in map(fold, formats.open_source(source, [column]).header)
            for column, source in sources.items()
        ):
            return layout
    for file in catalog.files[:200]:
        stem, suffix = stem_and_suffix(file)
        if suffix in formats.PARQUET and {"subject_id", "time", "code"} <= set(header := formats.Parquet(file).header):
            if "numeric_value" in header or "meds" in stem or (path / "metadata").is_dir():
                return "meds"
        elif suffix in fhir.SUFFIXES and next(resources_in(file, lines=suffix != ".json"), None):
            return "fhir"
    return None
