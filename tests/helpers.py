"""Tiny tables in, plain Python values out."""

import subprocess
import sys
import textwrap
from collections import namedtuple
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

import phenoweave as pw
from phenoweave import engines, readers
from phenoweave.clock import ALWAYS
from phenoweave.cohort import assemble
from phenoweave.study.prepared import Prepared

Event = namedtuple("Event", "subject episode happened known kind system code unit level amount")


def write(folder, **tables):
    """Each keyword is a CSV file's name, and its text."""
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(textwrap.dedent(text).strip() + "\n", "utf-8")


def study_in(folder, text):
    (folder / "study.yaml").write_text(textwrap.dedent(text), "utf-8")
    return pw.Study.read(folder / "study.yaml")


def moment(micros):
    return (
        None
        if micros in (None, ALWAYS)
        else str(datetime(1970, 1, 1) + timedelta(microseconds=micros)).replace("23:59:59.999999", "end")
    )


def read(data):
    """The events of a `data` section in a fixed order, and its records."""
    data = data if not isinstance(data, dict) else pw.Study(data=data).data
    with engines.opened() as engine:
        records = readers.read(data, engine)
        terms = list(records.terms.keys)
        rows = engine.rows(
            "SELECT s.subject_id, p.episode_id, e.happened, e.known, e.term, e.amount FROM events e "
            "JOIN subjects s ON s.subject = e.subject LEFT JOIN episodes p ON p.episode = e.episode"
        )
        records.notes = [
            (moment(known), body) for known, body in engine.rows("SELECT known, body FROM notes ORDER BY note")
        ]
    return sorted(
        (Event(s, p, moment(t), moment(k), *terms[term], v) for s, p, t, k, term, v in rows), key=str
    ), records


def left_out(records):
    return {reason: n for tally in records.tallies for reason, n in tally.left_out.items() if n}


def cohort_of(study, engine="duckdb"):
    """The cohort with its labels, by episode id; and how many episodes left for each reason."""
    with engines.opened(engine) as opened:
        cohort = assemble(study, opened)
        table = cohort.table().append_column("label", cohort.fetch(label="c.label")["label"].cast("string"))
    steps = cohort.attrition
    return table.to_pandas().set_index("episode_id"), {b.reason: a.episodes - b.episodes for a, b in pairwise(steps)}


def prepared(study, engine="duckdb"):
    with engines.opened(engine) as opened:
        return Prepared.build(study, opened)


def same_views(one, other):
    assert list(one.matrices) == list(other.matrices)
    for name, matrix in one.matrices.items():
        assert list(matrix.column_ids) == list(other.matrices[name].column_ids), name
        np.testing.assert_allclose(
            matrix.values.toarray(), other.matrices[name].values.toarray(), atol=1e-5, err_msg=name
        )


def cli(*arguments, **more):
    return subprocess.run(
        [sys.executable, "-m", "phenoweave", *map(str, arguments)], capture_output=True, text=True, check=False, **more
    )


def stays(size=400, seed=0):
    """Frames of undated stays and codes, in which heart failure and age raise the chance of the label."""
    rng = np.random.default_rng(seed)
    codes = np.array(["I50.9", "I10", "E11.9", "J45.909", "K21.9", "N18.9", "F32.9", "M17.9"])
    has = rng.random((size, len(codes))) < 0.35
    age = rng.integers(20, 90, size)
    score = 3 * has[:, 0] + (age - 55) / 20 + rng.normal(0, 0.7, size)
    ids = np.array([f"stay-{seed}-{i:05}" for i in range(size)])
    episodes = pd.DataFrame(
        {
            "id": ids,
            "age": age,
            "sex": rng.choice(["f", "m"], size),
            "score": score.round(3),
            "label": (score > 1.5).astype(int),
        }
    )
    rows, columns = np.nonzero(has)
    return episodes, pd.DataFrame({"id": ids[rows], "code": codes[columns]})


def stay_study(episodes, codes, **sections):
    data = {
        "episodes": {"file": episodes, "id": "id", "attributes": ["age", "sex"]},
        "events": [{"file": codes, "episode": "id", "kind": "diagnosis", "system": "icd10cm", "code": "code"}],
    }
    return pw.Study(data=data, **sections)
