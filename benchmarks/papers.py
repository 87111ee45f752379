"""Both papers' grids on the NHDS tasks, and DCAE on the USPS digits. Usage: papers.py [JOB...]"""

import sys
import time
from functools import partial

import pandas as pd
from harness import SHARED, chosen, exported, publish, variant
from scipy.optimize import linear_sum_assignment

import phenoweave as pw
from phenoweave import engines
from phenoweave.study import predicting, subtyping
from phenoweave.study.prepared import Prepared

sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "yardsticks"))
EPOCHS = {"nhds-death": 2, "nhds-chapter": 2, "nhds-subtypes": 2}


def grid(task, stage, **sections):
    """The stage that `compare: true` adds to a run, with the labels that the export left blank put back."""
    from tasks import TASKS

    study = pw.Study.read(variant(exported(task), "grid", **sections))
    episodes = pd.read_csv(study.data.episodes.file, dtype=str)
    study.data.episodes.file = episodes.assign(label=TASKS[task]().episodes.label.astype(str).to_numpy())
    began = time.perf_counter()
    with engines.opened() as engine:
        prepared = Prepared.build(study, engine)
    found = stage.compare(prepared, study, "auto")
    publish(
        "grid-times",
        ["Grid", "Epochs", "Minutes"],
        [[f"`{task}`", EPOCHS[task], f"{(time.perf_counter() - began) / 60:.1f}"]],
    )
    return found, len(prepared)


def first(task, metrics):
    views = {"diagnoses": {"kind": "diagnosis"}, "procedures": {"kind": "procedure"}}
    cells = {}
    for row in grid(task, predicting, views=views, predict={"compare": True, "epochs": EPOCHS[task]})[0]:
        name = row["method"] + f" + {row['classifier']}" * (row["classifier"] != "its own head")
        cells.setdefault(name, []).append(", ".join(f"{row['metrics'][metric]:.3f}" for metric in metrics))
    publish(
        f"grid-{task}",
        ["Method", "Diagnoses", "Plus the graph", "Plus procedures"],
        [[name, *own, "", ""][:4] for name, own in cells.items()],
    )


def second():
    found, size = grid(
        "nhds-subtypes",
        subtyping,
        subtypes={"compare": True, "epochs": EPOCHS["nhds-subtypes"], "reference": {"column": "label"}},
    )
    cells, alphas = {}, {"Purity": [], "Silhouette": []}
    for row in found["rows"]:
        if row["alpha"] is None:
            cells.setdefault(row["method"], []).append(f"{row['majority'] / size:.3f}, {row['silhouette']:.2f}")
        else:
            alphas["Purity"].append(f"{row['majority'] / size:.3f}")
            alphas["Silhouette"].append(f"{row['silhouette']:.2f}")
    publish(
        "grid-nhds-subtypes",
        ["Method", *(f"k = {k}" for k in (2, 5, 9, 13, 17, 21))],
        [[name, *own] for name, own in cells.items()],
    )
    publish(
        "grid-alpha", ["Alpha", *(f"{step / 10}" for step in range(11))], [[name, *own] for name, own in alphas.items()]
    )


def usps():
    digits, scores = pd.concat(pd.read_csv(SHARED / f"data/usps/zip.{part}.csv.gz") for part in ("train", "test")), []
    for seed in range(3):
        table = pd.crosstab(
            digits.label.to_numpy(), pw.DCAE(10, random_state=seed).fit_predict(digits.drop(columns="label"))
        ).to_numpy()
        scores.append(table[linear_sum_assignment(-table)].sum() / len(digits))
    publish(
        "accuracy",
        ["Task", "Mean", "Each seed"],
        [["USPS, `DCAE(10)`", f"clustering accuracy {sum(scores) / 3:.4f}", ", ".join(f"{s:.4f}" for s in scores)]],
    )


if __name__ == "__main__":
    grids = {"nhds-death": ("auroc", "macro_f1"), "nhds-chapter": ("accuracy", "macro_f1")}
    chosen(
        {task: partial(first, task, metrics) for task, metrics in grids.items()}
        | {"nhds-subtypes": second, "usps": usps}
    )
