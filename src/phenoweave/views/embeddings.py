"""Vectors made elsewhere, such as embeddings of notes or images. An episode gets the mean of those that it may see."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from phenoweave import spec
from phenoweave.engines.sql import NO_KEY
from phenoweave.errors import PhenoweaveError
from phenoweave.tables import Table, formats
from phenoweave.tables.cells import fold
from phenoweave.tables.headers import position
from phenoweave.tables.table import ROW
from phenoweave.views.scene import Built, Scene


def _vectors(source: spec.Source, others: list[str], wanted: list[str] | None) -> tuple[list[str], np.ndarray]:
    reader = formats.open_source(source, others)
    names = wanted or [name for name in reader.header if name and fold(name) not in map(fold, others)]
    rows = []
    try:
        for columns in reader.batches([position(name, reader.header, source.title) for name in names]):
            flat = [pc.list_flatten(column) if pa.types.is_nested(column.type) else column for column in columns]
            cells = [column.cast(pa.float32()).to_numpy(zero_copy_only=False) for column in flat]
            rows.append(np.hstack([values.reshape(len(columns[0]), -1) for values in cells]))
        vectors = np.vstack(rows)
    except (pa.ArrowException, ValueError) as error:
        raise PhenoweaveError(
            f"{source.title} must hold only its id, its time and vectors of one length ({error})."
        ) from None
    if not np.isfinite(vectors).all():
        raise PhenoweaveError(f"{source.title} has a vector with a missing or infinite number. Remove that row.")
    return names, vectors


def build(name: str, view: spec.View, scene: Scene, state: dict[str, Any] | None) -> Built:
    source, link = spec.Source(file=view.file), str(view.episode or view.subject)
    named = [link, *([view.time] if view.time else [])]
    names, vectors = _vectors(source, named, state["names"] if state else None)
    table = Table(scene.engine, source, [*named, ROW])
    moment = table.time(view.time).last
    owner, known = ("episode", f"COALESCE({moment}, o.ended)") if view.episode else ("subject", moment)
    rows = f"""(
        SELECT o.subject, {"o.episode" if view.episode else NO_KEY} AS episode, {known} AS happened, {known} AS known,
               {table.cell(ROW)} - 1 AS place
        FROM {table.source} JOIN {owner}s o ON o.{owner}_id = {table.id(link)})"""
    seen = scene.matrix(f"SELECT c.line, e.place, 1 FROM {scene.seen(rows, view.window)}", len(vectors))
    have = np.diff(seen.indptr) > 0
    means = seen @ vectors / np.maximum(np.diff(seen.indptr), 1)[:, None]
    if not state:
        if not (have & scene.train).any():
            raise PhenoweaveError(
                f"No training episode has a vector in {source.title} by its prediction time. Check its ids."
            )
        sample = means[have & scene.train]
        state = {"names": names, "centre": sample.mean(0), "scale": float(np.sqrt(sample.var(0).mean())) or 1.0}
    if means.shape[1] != len(state["centre"]):
        raise PhenoweaveError(
            f"{source.title} has vectors of {means.shape[1]} numbers; the model needs {len(state['centre'])}."
        )
    built, ids = Built(state), [f"{name} {i + 1}" for i in range(means.shape[1])]
    built.add(name, sp.csr_array((means - state["centre"]) / state["scale"] * have[:, None]), ids, ids, "numbers")
    return built
