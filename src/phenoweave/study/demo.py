"""Both papers' studies, with their comparisons kept small, on a simulated health system."""

import shutil
from pathlib import Path

from phenoweave import spec
from phenoweave.errors import PhenoweaveError
from phenoweave.simulate import simulate
from phenoweave.study.running import run

PATIENTS = 5_000
_MARK = ".phenoweave-demo"


def demo(out: Path, overwrite: bool, patients: int = PATIENTS) -> list[Path]:
    """Returns the paths of the reports."""
    if (out / _MARK).exists():
        if (out / "cough").exists() and not overwrite:
            raise PhenoweaveError(f"{out} holds a finished demo. Choose another folder, or add --overwrite.")
        shutil.rmtree(out / "data", ignore_errors=True)
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise PhenoweaveError(f"{out} is not empty. Name a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    simulate(out / "data", patients)
    reports = []
    for name in ("mortality", "cough"):
        study = spec.Study.read(out / "data" / f"{name}.yaml")
        section = study.predict or study.subtypes
        assert section
        section.compare, section.epochs = True, 8 if study.predict else 2
        reports.append(run(study, out / name, overwrite=True).report)
    return reports
