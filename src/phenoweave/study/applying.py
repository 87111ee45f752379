"""Scores new patients with a frozen model."""

from pathlib import Path
from typing import Any

from phenoweave import engines, spec, storage
from phenoweave.errors import PhenoweaveError
from phenoweave.models.nn import runtime
from phenoweave.study import overview
from phenoweave.study.folder import building
from phenoweave.study.outputs import Outputs
from phenoweave.study.prepared import Prepared
from phenoweave.study.stages import Stages


def _combined(saved: dict[str, Any], new: spec.Study) -> spec.Study:
    """The model's own study, with the new one's data and any cohort, split, label column or vectors of its own."""
    settings = saved | {"data": new.data, "groupings": new.groupings, "concepts": saved["concepts"] | new.concepts}
    settings |= {name: getattr(new, name) for name in ("cohort", "split") if name in new.model_fields_set}
    vectors = {name for name, view in saved["views"].items() if view["kind"] == "embedding"}
    settings["views"] = {
        name: new.views[name] if name in vectors else view
        for name, view in saved["views"].items()
        if name not in vectors - set(new.views)
    }
    if not settings["views"]:
        raise PhenoweaveError(f"The model needs the view '{min(vectors)}'. Name its file under `views`.")
    if (
        "predict" in saved
        and new.predict
        and len(new.predict.label.column) == len(saved["predict"]["label"]["column"]) > 0
    ):
        settings["predict"] = saved["predict"] | {"label": new.predict.label}
    return spec.Study(**settings)


def apply_model(folder: Path, study: spec.Study, out: Path, engine: Any, device: str, overwrite: bool) -> None:
    runtime.device_named(device)
    if out.resolve() in folder.resolve().parents:
        raise PhenoweaveError(f"{out} holds the model itself. Choose another folder.")
    model = storage.load(folder, "model")
    study = _combined(model["study"], study)
    with building(out, overwrite) as work, runtime.alone():
        stages = Stages(work)
        with stages.timed("data"), engines.opened(engine, work / "private") as opened:
            prepared = Prepared.build(study, opened, model["views"], model["trained_on"])
            prepared.save(data := stages.folder("data", prepared.digest))
        stages.clear_others(data)
        stages.keep_only({"data"})
        outputs = Outputs(prepared := Prepared.load(data), study, stages, device)
        if not any(matrix.values.nnz for name, matrix in prepared.views.matrices.items() if name in model["baseline"]):
            raise PhenoweaveError(
                "These data have nothing that the model's views use. Check the events' `kind` and times."
            )
        outputs.score(model)
        outputs.findings["drift"] = overview.drift(prepared, model["baseline"], outputs.ledger)
        outputs.write(applied=True)
