"""Overwrites a finished run again and again, in forked processes that are killed at random moments.

Forking spares each attempt the imports. Prints how many were killed, and how many finished.
"""

import os
import random
import signal
import sys
import time
from pathlib import Path

import lightgbm  # noqa: F401
import torch._dynamo  # noqa: F401
from helpers import stay_study, stays
from test_resume import content

import phenoweave as pw
from phenoweave.codes import hierarchy
from phenoweave.models.nn import checkpoints
from phenoweave.prediction import problem
from phenoweave.study.running import run


def attempt(study, out, seed, seconds):
    """Whether the run finished in time."""
    if not (child := os.fork()):
        run(study, out, seed=seed, overwrite=True)
        os._exit(0)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if (status := os.waitpid(child, os.WNOHANG))[0]:
            assert status[1] == 0
            return True
        time.sleep(0.005)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return False


def main(folder, wanted):
    checkpoints.SECONDS_BETWEEN, problem.FOLDS = 0.05, 2
    hierarchy.ancestors("icd10cm:I509")
    for name, table in zip(("episodes", "codes"), stays(120)):
        table.to_csv(folder / f"{name}.csv", index=False)
    study = stay_study(folder / "episodes.csv", folder / "codes.csv", predict={"label": {"column": "label"}})
    began = time.monotonic()
    assert all(attempt(study, folder / name, seed, 600) for seed, name in enumerate(("run", "other")))
    whole = (time.monotonic() - began) / 2
    expected, rng = [content(folder / name) for name in ("run", "other")], random.Random(0)
    kills = finishes = 0
    while kills < wanted or finishes < 3:
        seed = (finishes + 1) % 2
        finished = attempt(study, folder / "run", seed, rng.uniform(0, 0.6 * whole) if kills < wanted else 600)
        assert content(pw.load(folder / "run").path) in ([expected[seed]] if finished else expected)
        kills, finishes = kills + (not finished), finishes + finished
    print(kills, finishes)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
