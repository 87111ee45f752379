"""Whether findings are real, on the simulator over 20 seeds. Usage: honesty.py [planted|flat|shuffled]"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import chosen, publish
from sklearn.metrics import adjusted_rand_score

import phenoweave as pw
from phenoweave.simulate import simulate

SEEDS, PATIENTS = range(20), 1_500
HEADER = ["Check, over 20 seeds", "Result"]


def worlds(subtypes):
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            study = pw.Study.read(simulate(folder, PATIENTS, 100 + seed, subtypes(seed), notes=False))
            study.seed = seed
            yield Path(folder), study


def discoveries(found):
    rows = [*found["attributes"], *found["outcomes"], *(row for table in found["tables"] for row in table["rows"])]
    return [row["variable"] for row in rows if row.get("q") is not None and row["q"] <= 0.05]


def planted():
    right, agreement, false = 0, [], []
    for folder, study in worlds(lambda seed: 3 + seed % 4):
        truth, result = pd.read_csv(folder / "truth.csv").subtype, pw.run(study)
        right += result.results["subtypes"]["k"] == truth.nunique()
        agreement.append(adjusted_rand_score(truth, result.subtypes.subtype))
        found = discoveries(result.results["subtypes"])
        false.append(sum(name in ("sex", "region", "age") for name in found) / max(len(found), 1))
    rows = [
        ["The planted k (3 to 6) is found", f"{right} of 20"],
        ["Mean ARI against the planted subtypes", f"{np.mean(agreement):.3f}"],
    ]
    publish(
        "honesty",
        HEADER,
        [
            *rows,
            ["Share of discoveries that are sex, region or age, which no subtype affects", f"{np.mean(false):.1%}"],
        ],
    )


def flat():
    structured = fooled = 0
    for _, study in worlds(lambda seed: 1):
        study.subtypes.k = 3
        found = pw.run(study).results["subtypes"]
        structured, fooled = structured + found["structure"], fooled + bool(discoveries(found))
    rows = [
        ["`structure` is true on data with none", f"{structured} of 20"],
        ["Any discovery when those data are cut in three anyway", f"{fooled} of 20"],
    ]
    publish("honesty", HEADER, rows)


def shuffled():
    covered = 0
    for folder, study in worlds(lambda seed: 4):
        people = pd.read_csv(folder / "patients.csv")
        people.assign(label=np.random.default_rng(study.seed).permutation(people.death.notna())).to_csv(
            folder / "patients.csv", index=False
        )
        settings = study.settings() | {
            "predict": {"label": {"column": "label"}},
            "subtypes": None,
            "views": {"diagnoses": {"kind": "diagnosis"}},
        }
        auroc = pw.run(pw.Study(**settings)).results["prediction"]["metrics"]["blend"]["auroc"]
        covered += auroc["low"] <= 0.5 <= auroc["high"]
    publish("honesty", HEADER, [["With shuffled labels, the AUROC's interval covers 0.5", f"{covered} of 20"]])


if __name__ == "__main__":
    chosen({"planted": planted, "flat": flat, "shuffled": shuffled})
