"""A finished run folder, as Python objects."""

import html
import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq

from phenoweave import storage
from phenoweave.errors import PhenoweaveError
from phenoweave.study.folder import MANIFEST, destination, finished, stages_of

if TYPE_CHECKING:
    import pandas as pd

    from phenoweave.spec import Study


class Result:
    """Tables are read when they are first asked for. In a notebook, a result shows its report."""

    def __init__(self, path: Path) -> None:
        self.path = finished(path)

    def __repr__(self) -> str:
        return f"Result({str(self.path)!r})"

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text("utf-8"))
        return f'<iframe title="phenoweave report" style="width:100%;height:800px;border:0" srcdoc="{page}"></iframe>'

    @property
    def report(self) -> Path:
        """The path of report.html."""
        return self.path / "report.html"

    @cached_property
    def results(self) -> dict[str, Any]:
        """results.json: every number in the report."""
        return _json(self.path / "results.json")

    def _private(self, name: str) -> Path:
        if not (self.path / "private").is_dir():
            raise PhenoweaveError(f"{self.path} has no private folder, which holds the patient-level tables.")
        return self.path / "private" / f"{name}.parquet"

    def _table(self, name: str) -> Any:
        return pq.ParquetFile(path).read().to_pandas() if (path := self._private(name)).is_file() else None

    @cached_property
    def cohort(self) -> "pd.DataFrame":
        """episode_id, subject_id, group, start, end, split and met."""
        return self._table("cohort")

    @cached_property
    def embeddings(self) -> "pd.DataFrame":
        """episode_id and embedding."""
        return self._table("embeddings")

    @cached_property
    def predictions(self) -> "pd.DataFrame | None":
        """episode_id, split, label, prediction and probability; None if the study predicts nothing."""
        return self._table("predictions")

    @cached_property
    def subtypes(self) -> "pd.DataFrame | None":
        """episode_id, subtype and confidence; None if the study finds no subtypes."""
        return self._table("subtypes")

    def _model(self) -> Path:
        if not (self.path / "model").is_dir():
            raise PhenoweaveError(f"{self.path} has no model. Name the folder that `phenoweave run` wrote.")
        return self.path / "model"

    def apply(
        self,
        study: "Study | str | Path",
        out: str | Path | None = None,
        *,
        engine: Any = "duckdb",
        device: str = "auto",
        overwrite: bool = False,
    ) -> "Result":
        """Embed, score and assign the patients in another study's `data`, and validate if they have labels."""
        from phenoweave.spec import Study
        from phenoweave.study.applying import apply_model

        path = destination(out)
        apply_model(self._model(), Study.given(study), path, engine, device, overwrite)
        return Result(path)

    def _line(self, episode_id: str) -> int:
        import pyarrow.compute as pc

        ids = pq.ParquetFile(self._private("cohort")).read(["episode_id"])["episode_id"]
        if (line := pc.index(ids, str(episode_id)).as_py()) < 0:
            raise PhenoweaveError(f"The run has no episode '{episode_id}'. Its ids look like '{ids[0]}'.")
        return int(line)

    def _views(self) -> dict[str, Any]:
        folder = next(stages_of(self.path).glob("data-*"), stages_of(self.path))
        return storage.load(folder, "stage")["views"]

    def similar(self, episode_id: str, count: int = 10) -> "pd.DataFrame":
        """The other subjects' episodes that are nearest to one in the embedding, and the rarest features they share."""
        from phenoweave.study.neighbours import nearest_episodes

        return nearest_episodes(self.path / "private", self._line(episode_id), count, self._views())

    def explain(self, episode_id: str, count: int = 15) -> "pd.DataFrame":
        """How much each of an episode's features adds to its prediction, found by leaving each out in turn."""
        import pandas as pd

        from phenoweave.prediction.explaining import effects
        from phenoweave.prediction.predictor import Predictor
        from phenoweave.study.prepared import Prepared

        model, line = storage.load(self._model(), "model"), self._line(episode_id)
        if "prediction" not in model:
            raise PhenoweaveError(
                "This run predicts nothing, so there is nothing to explain. Add `predict` to its study."
            )
        views = Prepared.load(next(stages_of(self.path).glob("data-*"))).views
        data = views.collection().take([line])
        cells = [
            (0, name, int(i)) for name, matrix in data.touching(data.entity).items() for i in matrix.values.indices
        ]
        changes = effects(Predictor.from_state(model["prediction"]["predictor"]), data, cells) if cells else np.zeros(0)
        rows = [
            (cells[i][1], views.labels[cells[i][1]][cells[i][2]], changes[i])
            for i in np.argsort(-np.abs(changes))[:count]
        ]
        return pd.DataFrame(rows, columns=["view", "feature", "effect"])


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, FileNotFoundError):
        raise storage.damaged(path) from None


def load(run: str | Path) -> Result:
    """Open a run folder. For `apply`, one that holds nothing but `model/` is enough."""
    result = Result(Path(run))
    if (result.path / MANIFEST).is_file():
        storage.check_format(_json(result.path / MANIFEST).get("format"), result.path / MANIFEST)
    elif not (result.path / "model").is_dir():
        raise PhenoweaveError(f"{run} is not a finished run. Name the folder that `phenoweave run` wrote.")
    if (result.path / "model").is_dir():
        storage.load(result.path / "model", "model")
    return result
