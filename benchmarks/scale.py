"""How time and memory grow, on simulated patients in CSV files. Usage: scale.py [subtypes|mortality|commands]"""

import json
import shutil
from functools import partial

import pyarrow.parquet as pq
from harness import PHENOWEAVE, WORK, chosen, publish, run, timed

USUAL = 264_146


def simulated(patients):
    folder = WORK / f"simulated-{patients}"
    if not folder.exists():
        timed(*PHENOWEAVE, "simulate", folder, "--patients", patients, "--no-notes")
    return folder


def stages(out):
    return json.loads((out / "manifest.json").read_text())["stages"]


def growth(title, study):
    rows, first = [], None
    for patients in (USUAL, 10 * USUAL):
        out, took = run(simulated(patients) / study)
        first = first or took.seconds
        each = [f"{stage['seconds']:.0f}" for stage in stages(out)]
        whole = [f"{took.seconds:.0f}", f"{took.seconds / first:.1f}x", f"{took.megabytes / 1024:.1f}"]
        disk = sum(file.stat().st_size for file in out.rglob("*")) / 2**30
        rows.append([f"{title}, {patients:,}", *each, *whole, f"{disk:.1f}"])
    header = ["Study, patients", "Data, s", "Models, s", "Scoring, s", "Report, s", "Whole, s", "Growth", "Peak GB"]
    publish("growth", [*header, "Run folder, GB"], rows)


def command_seconds(patients):
    folder = simulated(patients)
    study, applied, started = folder / "study.yaml", folder / "applied", WORK / "started.yaml"
    shutil.rmtree(applied, ignore_errors=True)
    started.unlink(missing_ok=True)
    out, took = run(study)
    episode = pq.read_table(out / "private/cohort.parquet")["episode_id"][0]
    commands = {
        "--help": [],
        "init": [folder, "--out", started],
        "check": [study],
        "apply": [out, study, "--out", applied],
        "similar": [out, episode],
    }
    seconds = {f"`{name}`": timed(*PHENOWEAVE, name, *rest).seconds for name, rest in commands.items()}
    return seconds | {"`run`": took.seconds, "Its report stage": stages(out)[-1]["seconds"]}


def commands():
    small, large = command_seconds(1_000), command_seconds(1_000_000)
    rows = [[name, f"{small[name]:.1f}", f"{large[name]:.1f}"] for name in small]
    publish("commands", ["Command", "1,000 patients, s", "1 million, s"], rows)


if __name__ == "__main__":
    jobs = {"subtypes": partial(growth, "Subtypes", "study.yaml")}
    chosen(jobs | {"mortality": partial(growth, "Death", "mortality.yaml"), "commands": commands})
