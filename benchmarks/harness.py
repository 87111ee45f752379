"""What the benchmarks share: where things are, timing whole processes, and writing tables into docs/benchmarks.md."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
DOCS = HERE.parent / "docs" / "benchmarks.md"
WORK = Path(os.environ.get("BENCHMARK_WORK", HERE / "work"))
SHARED = Path(os.environ.get("BENCHMARK_DATA", HERE.parents[1] / "shared"))
PHENOWEAVE = [sys.executable, "-m", "phenoweave"]


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    @property
    def result(self):
        """The JSON on the last line that the process printed."""
        return json.loads(self.output.strip().splitlines()[-1])


def timed(*command, **environment):
    """Wall time and peak resident memory of a whole process."""
    WORK.mkdir(parents=True, exist_ok=True)
    log = WORK / f"output-{os.getpid()}.txt"
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | environment
    with log.open("w") as output, log.with_suffix(".err").open("w") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=settings, cwd=WORK)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
    if status:
        raise SystemExit(f"{command} failed:\n{log.with_suffix('.err').read_text()[-3000:]}")
    return Timed(seconds, usage.ru_maxrss / 1024, log.read_text())


def yardstick(script, *arguments):
    return timed(sys.executable, SHARED / "yardsticks" / script, *arguments)


def exported(task):
    """The study file of one of the yardsticks' tasks."""
    study = WORK / task / "study.yaml"
    if not study.exists():
        yardstick("export.py", task, study.parent)
    return study


def variant(study, name, **changes):
    """A study beside another, with some of its sections changed."""
    import yaml

    settings = yaml.safe_load(study.read_text())
    for key, value in changes.items():
        settings[key] = settings[key] | value if isinstance(settings.get(key), dict) else value
    path = study.with_name(f"{name}.yaml")
    path.write_text(yaml.safe_dump(json.loads(json.dumps(settings, default=str)), sort_keys=False))
    return path


def run(study, seed=0):
    """A fresh run through the command line: its folder, and how long it took."""
    import shutil

    out = study.with_name(f"run-{study.stem}-{seed}")
    shutil.rmtree(out, ignore_errors=True)
    return out, timed(*PHENOWEAVE, "run", study, "--out", out, "--seed", seed)


def publish(name, header, rows):
    """Print a table, and put its rows in the docs. Rows that were not measured this time stay as they are."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    text = DOCS.read_text() if DOCS.exists() else ""
    if start not in text:
        text += f"\n{start}\n{end}\n"
    before, old, after = re.split(f"{start}|{end}", text)
    lines = {line.split("|")[1]: line for line in old.strip().splitlines()[2:]}
    lines |= {f" {row[0]} ": f"| {' | '.join(map(str, row))} |" for row in rows}
    table = "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *lines.values()])
    DOCS.write_text(f"{before}{start}\n{table}\n{end}{after}")
    print(table, end="\n\n", flush=True)


def peer(name, program="python"):
    """A program of one of the environments that peers/install.sh makes."""
    path = WORK / f"peers-{name}" / "bin" / program
    if not path.exists():
        raise SystemExit("Run benchmarks/peers/install.sh first.")
    return path


def chosen(jobs):
    """Runs the jobs that the command line names, or all of them."""
    for name in sys.argv[1:] or jobs:
        jobs[name]()
