"""Two processes on gloo against one. Under torchrun, this file is the script that they run."""

import os
import subprocess
import sys
import weakref

import numpy as np
import torch
from helpers import stay_study, stays
from servers import HOST, free_port
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import phenoweave as pw
from phenoweave.models.nn import runtime


def fitted():
    """Without masks or dropout, two processes take the same steps as one."""
    rng = np.random.default_rng(0)
    kind = np.arange(256) % 2
    x = rng.poisson(np.where(np.arange(20) % 2 == kind[:, None], 0.6, 0.05))
    runtime.has_bfloat16 = lambda kind: False
    network = pw.DCMFClassifier(4, recipe="paper", epochs=3, batch_size=64, validation_fraction=0, random_state=0).fit(
        x, kind
    )
    clusters = pw.DCAE(2, noise=0, n_members=1, pretrain_epochs=5, epochs=2, batch_size=64, random_state=0).fit(x)
    return {"chances": network.predict_proba(x), "centres": clusters.cluster_centers_, "labels": clusters.labels_}


def study():
    return stay_study(*stays(), predict={"label": {"column": "label"}}, subtypes={"k": 2})


def test_two_processes_agree_with_one(tmp_path, monkeypatch):
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        HOST,
        "--master-port",
        str(free_port()),
    ]
    settings = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [sys.executable, *launch, __file__, tmp_path],
        capture_output=True,
        text=True,
        env=settings,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    monkeypatch.setattr(runtime, "has_bfloat16", runtime.has_bfloat16)
    one, (first, second) = fitted(), (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    for name in one:
        np.testing.assert_array_equal(first[name], second[name])
    np.testing.assert_allclose(first["chances"], one["chances"], atol=1e-4)
    np.testing.assert_allclose(first["centres"] @ first["centres"].T, one["centres"] @ one["centres"].T, atol=0.02)
    assert adjusted_rand_score(first["labels"], one["labels"]) > 0.95
    test = pw.load(tmp_path / "run").predictions.query("split == 'test'")
    assert roc_auc_score(test.label, test.probability) > 0.9


if __name__ == "__main__":
    with runtime.joined():
        np.savez(f"{sys.argv[1]}/{runtime.place()[0]}.npz", **fitted())
        pw.run(study(), f"{sys.argv[1]}/run")
        group = weakref.ref(torch.distributed.group.WORLD)
    assert group() is None, "a process group that outlives the run can abort Python as it exits"
