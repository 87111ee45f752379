"""Writes the data that both sides of a comparison read, into the current folder."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from shared import answer


def matrices(yardsticks):
    sys.path.append(yardsticks)
    import features
    import tasks

    task = tasks.nhds_subtypes()
    sp.save_npz("counts.npz", features.three_character_counts(task))
    np.save("chapters.npy", pd.factorize(task.episodes.label)[0])
    events = tasks.long(tasks.nhds_stays(), tasks.DIAGNOSES).drop_duplicates()
    cells = (pd.factorize(events.id)[0], pd.factorize(events.code)[0])
    sp.save_npz("codes.npz", sp.csr_matrix((np.ones(len(events), np.float32), cells)))
    sp.save_npz("terms.npz", sp.random(28_563, 20_000, 0.01, "csr", np.float32, np.random.default_rng(0)))


def meds(export, folder):
    """The results of 2,000 stays as two shards of MEDS, with a label for each stay at its 48th hour."""
    events = pd.read_csv(f"{export}/measurement.csv", parse_dates=["time"]).sort_values(["id", "time"])
    events = events[events.id.isin(events.id.unique()[:2_000])]
    events = events.rename(columns={"id": "subject_id", "value": "numeric_value"})
    events = events.astype({"time": "datetime64[us]", "numeric_value": "float32"})
    labels = events[["subject_id"]].drop_duplicates()
    labels = labels.assign(prediction_time=events.time.max(), boolean_value=labels.subject_id % 3 == 0)
    for name, table in (("meds/data", events[["subject_id", "time", "code", "numeric_value"]]), ("labels", labels)):
        Path(folder, name, "train").mkdir(parents=True)
        for shard, own in table.groupby(table.subject_id % 2):
            own.to_parquet(Path(folder, name, "train", f"{shard}.parquet"), index=False)
    labels.to_parquet(Path(folder, "labels.parquet"), index=False)


answer(matrices, meds)
