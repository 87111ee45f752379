"""The patients who are most like one, and what they share."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from phenoweave.spilling import column_totals

_SHARED = 5


def _cosines(path: Path, line: int) -> np.ndarray:
    file = pq.ParquetFile(path)

    def read(group: int) -> np.ndarray:
        vectors = file.read_row_group(group, ["embedding"])["embedding"].combine_chunks()
        return vectors.flatten().to_numpy().reshape(len(vectors), -1)

    starts = np.cumsum([0, *(file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))])
    group = int(np.searchsorted(starts, line, "right")) - 1
    own, blocks = read(group)[line - starts[group]], map(read, range(file.num_row_groups))
    return np.concatenate(
        [
            block @ own / np.maximum(np.sqrt(np.einsum("ij,ij->i", block, block) * (own @ own)), 1e-12)
            for block in blocks
        ]
    )


def _shared(views: dict[str, Any], line: int, others: np.ndarray) -> list[list[str]]:
    found: list[list[tuple[Any, str]]] = [[] for _ in others]
    for name, matrix in views["matrices"].items():
        if matrix["rows"] == "patient" and matrix["kind"] != "numbers":
            values, labels = matrix["values"], views["labels"][name]
            frequency, own = column_totals(values)[0], values[[line]].indices
            for both, other in zip(found, others):
                both += [
                    (frequency[i], labels[i])
                    for i in np.intersect1d(own, values[[other]].indices)
                    if not labels[i].endswith(("-”", "rarer codes"))
                ]
    return [list(dict.fromkeys(label for _, label in sorted(both)))[:_SHARED] for both in found]


def nearest_episodes(private: Path, line: int, count: int, views: dict[str, Any]) -> pd.DataFrame:
    cohort, cosines = (
        pq.ParquetFile(private / "cohort.parquet").read(["episode_id", "subject_id"]),
        _cosines(private / "embeddings.parquet", line),
    )
    others = np.flatnonzero(pc.not_equal(cohort["subject_id"], cohort["subject_id"][line]).to_numpy())
    others = others[np.argsort(-cosines[others], kind="stable")[: max(count, 0)]]
    return cohort.take(others).to_pandas().assign(similarity=cosines[others], shared=_shared(views, line, others))
