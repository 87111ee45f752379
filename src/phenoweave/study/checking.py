"""Everything up to training, for a look at the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phenoweave import engines, spec, spilling
from phenoweave.errors import PhenoweaveError
from phenoweave.study.exporting import check_target, write_cohort
from phenoweave.study.prepared import PUBLIC, Prepared


@dataclass
class Checked:
    prepared: Prepared
    task: str | None
    fault: PhenoweaveError | None
    """What would stop a run, although the cohort could be built."""


def check(study: spec.Study, cohort_file: Path | None, engine: Any) -> Checked:
    if cohort_file:
        check_target(cohort_file)
    with engines.opened(engine) as opened, spilling.into(opened.scratch):
        prepared = Prepared.build(study, opened, hashed=False)
    if cohort_file:
        write_cohort(prepared.rows.select(PUBLIC), cohort_file)
    try:
        target = prepared.check(study)
    except PhenoweaveError as fault:
        return Checked(prepared, None, fault)
    return Checked(prepared, target.task if target else None, None)
