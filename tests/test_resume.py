"""No lost work: interrupted runs resume to the same result, and a finished one is never harmed."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import stay_study, stays

import phenoweave as pw
from phenoweave.models.nn import checkpoints, loop
from phenoweave.study.folder import building


def content(run):
    """Every file that does not hold timings or paths."""
    files = [run / "results.json", *(run / "model").iterdir(), *(run / "private").glob("*.parquet")]
    return {file.name: file.read_bytes() for file in files}


def reused(result):
    return [
        stage["stage"] for stage in json.loads((result.path / "manifest.json").read_text())["stages"] if stage["reused"]
    ]


@pytest.fixture
def study(tmp_path):
    episodes, codes = stays(100)
    episodes.to_csv(tmp_path / "episodes.csv", index=False)
    codes.to_csv(tmp_path / "codes.csv", index=False)
    return stay_study(tmp_path / "episodes.csv", tmp_path / "codes.csv", subtypes={"k": 2})


def test_overwriting_needs_asking_reuses_stages_and_keeps_the_users_files(study, tmp_path):
    out = pw.run(study, tmp_path / "run").path
    (out / "my notes.txt").write_text("mine")
    with pytest.raises(pw.PhenoweaveError, match="--overwrite"):
        pw.run(study, out)
    assert reused(pw.run(study, out, overwrite=True)) == ["data", "subtypes"]
    study.subtypes.k = 3
    assert reused(pw.run(study, out, overwrite=True)) == ["data"]
    with (tmp_path / "codes.csv").open("a") as file:
        file.write("stay-0-00001,J45.909\nstay-0-00002,J45.909\nstay-0-00003,N18.9\n")
    assert reused(pw.run(study, out, overwrite=True)) == []
    assert (out / "my notes.txt").read_text() == "mine"
    with pytest.raises(pw.PhenoweaveError, match="not a run"):
        pw.run(study, shutil.copytree(out / "model", tmp_path / "other"), overwrite=True)


def test_two_runs_cannot_share_a_folder(study, tmp_path):
    with pytest.raises(pw.PhenoweaveError, match="Another run"), building(tmp_path / "run", False):
        pw.run(study, tmp_path / "run")


def test_training_resumes_at_its_epoch(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(300, 6))
    model, done, run_epoch = pw.DCMFClassifier(8, epochs=6, random_state=0), [], loop._Training.run_epoch
    expected = model.fit(x, x[:, 0] > 0).predict_proba(x)

    def interrupted(training, batches):
        done.append(len(training.losses))
        if done == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        run_epoch(training, batches)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(loop._Training, "run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt), checkpoints.kept_in(tmp_path):
        model.fit(x, x[:, 0] > 0)
    with checkpoints.kept_in(tmp_path):
        np.testing.assert_array_equal(model.fit(x, x[:, 0] > 0).predict_proba(x), expected)
    assert done == [0, 1, 2, 3, 3, 4, 5]


def test_a_full_disk_at_any_write_harms_nothing(study, tmp_path, monkeypatch):
    expected, out = content(pw.run(study, tmp_path / "unbroken", seed=1).path), pw.run(study, tmp_path / "run").path
    finished, fsync, failures = content(out), os.fsync, 0
    for allowed in range(100):
        writes = iter(range(allowed))

        def failing(descriptor, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", failing)
        try:
            pw.run(study, out, seed=1, overwrite=True)
            break
        except OSError:
            failures += 1
            assert content(out) == finished
    assert failures > 8
    assert content(out) == expected


def test_runs_killed_at_50_random_moments(tmp_path):
    script = Path(__file__).with_name("killing.py")
    settings = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, script, tmp_path, "50"], capture_output=True, text=True, env=settings, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    kills, finishes = map(int, done.stdout.split())
    assert kills >= 50
    assert finishes >= 3
