"""Runs the yardsticks' tasks with default settings, scores them, and times each stage.

Usage: accuracy.py [--seeds N] [TASK...]
"""

import argparse
import itertools
import json
from statistics import mean

import pandas as pd
from harness import exported, publish, run, variant, yardstick
from sklearn.metrics import adjusted_rand_score

TASKS = (
    "nhds-subtypes",
    "nhds-death",
    "physionet-death",
    "diabetes-readmission",
    "notes-specialty",
    "nhds-chapter-few",
    "nhds-chapter",
)
STAGES = ("data", "models", "scoring", "report")


def stage_seconds(out):
    stages = json.loads((out / "manifest.json").read_text())["stages"]
    return {stage["stage"] if stage["stage"] in STAGES else "models": stage["seconds"] for stage in stages}


def measure(task, study, title, seeds):
    runs = [run(study, seed) for seed in range(seeds)]
    scores = [yardstick("score.py", task, out).result for out, _ in runs]
    figures = [f"{name} {mean(score[name] for score in scores):.4f}" for name in scores[0]]
    if "ami" in scores[0] and seeds > 1:
        found = [pd.read_parquet(out / "private/subtypes.parquet").subtype for out, _ in runs]
        figures.append(
            f"ARI between seeds {mean(itertools.starmap(adjusted_rand_score, itertools.combinations(found, 2))):.3f}"
        )
    each = ", ".join(f"{next(iter(score.values())):.4f}" for score in scores)
    publish("accuracy", ["Task", "Mean", "Each seed"], [[title, ", ".join(figures), each]])
    seconds = [f"{mean(stage_seconds(out)[stage] for out, _ in runs):.1f}" for stage in STAGES]
    whole = [f"{mean(took.seconds for _, took in runs):.0f}", f"{max(took.megabytes for _, took in runs):,.0f}"]
    publish(
        "stages",
        ["Task", *(f"{stage.capitalize()}, s" for stage in STAGES), "Whole process, s", "Peak MB"],
        [[title, *seconds, *whole]],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.tasks:
        task, _, model = name.partition(":")
        study = variant(exported(task), model, predict={"model": model}) if model else exported(task)
        measure(task, study, f"`{task}`" + f" with `model: {model}`" * bool(model), arguments.seeds)
