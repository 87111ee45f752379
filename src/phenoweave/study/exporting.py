"""The cohort or the events, written for other tools. Both are patient-level, so only their owner can read them."""

import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phenoweave import engines, readers, spec
from phenoweave.cohort import assemble
from phenoweave.cohort.selection import Step
from phenoweave.errors import PhenoweaveError
from phenoweave.tables.cells import FORMULA


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise PhenoweaveError(f"{path.name} must end in .csv or .parquet.")


def write_cohort(table: pa.Table, path: Path) -> None:
    """In CSV, a column of whole days is written as dates, and text that a spreadsheet would run gets an apostrophe."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.part")
    scratch.touch(0o600)
    if path.suffix.lower() == ".parquet":
        pq.write_table(table, scratch)
    else:
        import pyarrow.compute as pc
        import pyarrow.csv

        columns = []
        for column in table.columns:
            if column.type == pa.string():
                column = pc.replace_substring_regex(column, FORMULA, r"'\0")
            else:
                column = pc.replace_substring_regex(
                    column.cast(pa.string()), r" 00:00:00\.0+$| 23:59:59\.999999$|\.0+$", ""
                )
            columns.append(column)
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, table.column_names), scratch)
    scratch.replace(path)


def export_cohort(study: spec.Study, path: Path, engine: Any) -> list[Step]:
    check_target(path)
    with engines.opened(engine) as opened:
        cohort = assemble(study, opened, rows_only=True)
        write_cohort(cohort.table(), path)
    return cohort.attrition


def export_meds(study: spec.Study, folder: Path, engine: Any) -> None:
    from phenoweave.cohort.building import reserved
    from phenoweave.readers.meds_export import write_meds

    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PhenoweaveError(f"{folder} is not empty. Name a new folder.")
    with engines.opened(engine) as opened:
        records = readers.read(study.data, opened, optional=reserved(study))
        scratch = folder.absolute().with_name(f".{folder.absolute().name}.partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(0o700, parents=True)
        write_meds(records, scratch, folder.name)
        scratch.replace(folder)
