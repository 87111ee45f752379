"""The chronic-cough cohort from 5 million events in MEDS, beside ACES, whole process against whole process."""

import sys

from harness import PHENOWEAVE, WORK, peer, publish, timed

FOLDER = WORK / "cough"
RULE = """
predicates:
  cough: {code: {regex: "^ICD10CM//R05|benzonatate"}}
  inhibitor: {code: {regex: "lisinopril"}}
trigger: cough
windows:
  episode: {start: trigger, end: start + 120d, start_inclusive: true, end_inclusive: true, index_timestamp: start,
            has: {cough: "(3, None)", inhibitor: "(None, 0)"}}
  late: {start: trigger + 56d, end: start + 64d, start_inclusive: true, end_inclusive: true, has: {cough: "(1, None)"}}
"""


def write_events(subjects=125_000, each=40):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    codes = ["MEDS_BIRTH", "ICD10CM//R05", "ICD10CM//R05.3", "MEDICATION//benzonatate", "MEDICATION//lisinopril"]
    codes += [f"ICD10CM//{letter}{number:02}.9" for letter in "EFGIJKLMN" for number in range(100)]
    chances = np.array([0, 0.03, 0.02, 0.01, 0.003, *[0.937 / (len(codes) - 5)] * (len(codes) - 5)])
    code, day = (
        rng.choice(len(codes), (subjects, each), p=chances),
        14_000 + rng.integers(1, 30, (subjects, each)).cumsum(1),
    )
    code[:, 0], day[:, 0] = 0, rng.integers(-20_000, 10_000, subjects)
    columns = {
        "subject_id": np.repeat(np.arange(subjects), each),
        "time": (day.ravel() * 86_400 * 10**6).astype("datetime64[us]"),
    }
    columns |= {"code": pa.array(codes).take(code.ravel()), "numeric_value": pa.nulls(code.size, pa.float32())}
    (FOLDER / "data").mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), FOLDER / "data/0.parquet")
    (FOLDER / "rule.yaml").write_text(RULE)
    (FOLDER / "study.yaml").write_text(
        "data: {format: meds, path: .}\ncohort: {preset: chronic-cough, balance: false}\n"
    )


def main():
    timed(sys.executable, __file__, "write")
    commands = {
        "ACES": [
            peer("main", "aces-cli"),
            "data.standard=meds",
            f"data.path={FOLDER}/data/0.parquet",
            f"cohort_dir={FOLDER}",
            "cohort_name=rule",
        ],
        "`phenoweave cohort`": [*PHENOWEAVE, "cohort", FOLDER / "study.yaml", "--out", FOLDER / "cohort.parquet"],
        "`phenoweave check`, which also builds the views": [*PHENOWEAVE, "check", FOLDER / "study.yaml"],
    }
    best = {name: min(timed(*command) for _ in range(3)) for name, command in commands.items()}
    import pandas as pd

    ours = pd.read_parquet(FOLDER / "cohort.parquet").query("group == 'chronic'")
    theirs = pd.read_parquet(FOLDER / "rule.parquet")
    assert len(ours) and set(zip(ours.subject_id.astype(int), ours.start)) <= set(
        zip(theirs.subject_id, theirs.prediction_time)
    )
    rows = [
        [
            name,
            f"{took.seconds:.2f}",
            f"{took.megabytes:,.0f}",
            f"{best['ACES'].seconds / took.seconds:.1f}x",
            f"{best['ACES'].megabytes / took.megabytes:.1f}x",
        ]
        for name, took in best.items()
    ]
    publish("cohort", ["Program", "Seconds", "Peak MB", "Faster", "Leaner"], rows)


if __name__ == "__main__":
    write_events() if sys.argv[1:] else main()
