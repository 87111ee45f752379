"""The main job."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from phenoweave import engines, spec, storage
from phenoweave.models.dcmf import DCMF
from phenoweave.models.nn import runtime
from phenoweave.readers.catalog import files_in
from phenoweave.spec.base import FRAME
from phenoweave.study import overview, predicting, subtyping
from phenoweave.study.folder import building, destination
from phenoweave.study.outputs import Outputs
from phenoweave.study.prepared import Prepared, hashes
from phenoweave.study.result import Result
from phenoweave.study.stages import Stages

_MODEL_ONLY = {
    "predict": ("task", "positive", "model", "recipe", "compare", "tune", "epochs"),
    "subtypes": ("k", "views", "recipe", "compare", "epochs"),
}


def _data_key(study: spec.Study) -> dict[str, Any]:
    settings = study.settings()
    for section, names in _MODEL_ONLY.items():
        if section in settings:
            settings[section] = {name: value for name, value in settings[section].items() if name not in names}
    folder = study.data.path if isinstance(study.data.path, Path) and study.data.path.is_dir() else None
    return settings | {"listing": [str(file) for file in files_in(folder) if file.suffix != ".yaml"] if folder else []}


def _prepare(study: spec.Study, stages: Stages, engine: Any) -> Path:
    """Frames and databases have no hash, so they are always read again."""
    key = _data_key(study)
    folder = stages.folder("data", key)
    with stages.timed("data") as entry:
        found = None if FRAME in str(key) or "postgres" in str(key) else stages.found(folder)
        entry["reused"] = found is not None and found["files"] == hashes(list(map(Path, found["files"])))
        if not entry["reused"]:
            with engines.opened(engine, stages.work / "private") as opened:
                prepared = Prepared.build(study, opened)
            prepared.check(study)
            shutil.rmtree(folder, ignore_errors=True)
            prepared.save(folder)
            stages.clear_others(folder)
    return folder


def _embedder(prepared: Prepared, study: spec.Study, device: str) -> dict[str, Any]:
    return {
        "model": DCMF(device=device, random_state=study.seed)
        .fit(prepared.views.collection().take(prepared.having("split", "train")))
        .state()
    }


def _fit(prepared: Prepared, study: spec.Study, stages: Stages, device: str) -> dict[str, Any]:
    """The models are fitted by all processes, and the papers' grids by the first alone."""

    def stage(name: str, settings: Any, compute: Callable[[Prepared, spec.Study, str], Any]) -> Any:
        key = [
            prepared.digest,
            study.seed,
            bool(study.predict),
            study.cohort.model_dump(mode="json"),
            settings and settings.model_dump(exclude={"compare"}),
        ]
        return stages.cached(name, key, lambda: compute(prepared, study, device))

    sections = {"prediction": (study.predict, predicting), "subtypes": (study.subtypes, subtyping)}
    fitted = {name: stage(name, settings, module.fit) for name, (settings, module) in sections.items() if settings}
    fitted = fitted or {"embedding": stage("embedding", None, _embedder)}
    for name, (settings, module) in sections.items():
        if settings and settings.compare and runtime.place()[0] == 0:
            with runtime.alone():
                fitted[name]["grid"] = stage(f"{name} grid", settings, module.compare)
    return fitted


def _saved_model(prepared: Prepared, study: spec.Study, fitted: dict[str, Any], outputs: Outputs) -> dict[str, Any]:
    settings = study.model_copy(update={"views": prepared.views.specs}).settings()
    settings["cohort"].pop("source", None)
    kept = {
        name: settings[name]
        for name in ("concepts", "cohort", "views", "split", "predict", "subtypes", "seed")
        if name in settings
    }
    model = {"study": kept | ({"graph": "none"} if study.graph == "none" else {}), "views": prepared.views.state}
    model |= {"trained_on": prepared.quality["fingerprint"], "baseline": overview.baseline(prepared)}
    if "prediction" in fitted:
        model["prediction"] = {"predictor": fitted["prediction"]["predictor"]}
    if "subtypes" in fitted:
        names = [card["name"] for card in outputs.findings["subtypes"]["cards"]]
        model["subtypes"] = {key: value for key, value in fitted["subtypes"].items() if key != "grid"} | {
            "names": names
        }
    return model | {name: stage for name, stage in fitted.items() if name == "embedding"}


def _run(study: spec.Study, work: Path, engine: Any, device: str) -> None:
    stages = Stages(work)
    prepared = Prepared.load(runtime.agreed((work, _prepare(study, stages, engine)))[1])
    prepared.check(study)
    fitted, outputs = _fit(prepared, study, stages, device), Outputs(prepared, study, stages, device)
    with runtime.alone():
        outputs.score(fitted)
        storage.save(work / "model", "model", _saved_model(prepared, study, fitted, outputs))
        stages.keep_only({entry["stage"] for entry in stages.log})
        outputs.write(applied=False)


def run(
    study: spec.Study | str | Path,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    engine: Any = "duckdb",
    device: str = "auto",
    overwrite: bool = False,
) -> Result:
    """Run a study, and return its result. An interrupted run goes on from where it was.

    Args:
        study: A study file, or a `Study`, whose tables may be data frames.
        out: The run folder. Left out, it is a temporary one that goes when Python exits.
        seed: In place of the study's.
        engine: "duckdb", "spark", the URL of a Spark master, or a SparkSession.
        device: "auto", "cpu" or "cuda".
        overwrite: Replace a finished run in that folder, reusing the stages that have not changed.
    """
    study = spec.Study.given(study, seed)
    runtime.device_named(device)
    path = destination(out)
    with runtime.joined():
        if runtime.place()[0] == 0:
            with building(path, overwrite) as work:
                _run(study, work, engine, device)
        else:
            work, folder = runtime.agreed((path, path))
            _fit(Prepared.load(folder), study, Stages(work), device)
        return Result(runtime.agreed(path))
