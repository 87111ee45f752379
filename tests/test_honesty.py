"""One quick case of each long check in benchmarks/honesty.py."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import stay_study, stays
from sklearn.metrics import adjusted_rand_score

import phenoweave as pw
from phenoweave.simulate import simulate
from phenoweave.subtypes.structure import MARGIN, structure_ratio, swapped


def test_planted_subtypes_are_found_and_named(world):
    result = pw.run(world / "study.yaml")
    found = result.results["subtypes"]
    assert (found["k"], found["structure"], found["tracks_care"]) == (4, True, False)
    assert adjusted_rand_score(pd.read_csv(world / "truth.csv").subtype, result.subtypes.subtype) > 0.8
    assert sum("heart" in card["name"].lower() or "cardi" in card["name"].lower() for card in found["cards"]) == 1


def test_data_with_no_structure_get_one_subtype_and_no_discoveries_when_cut_anyway(tmp_path):
    study = pw.Study.read(simulate(tmp_path / "flat", 1000, subtypes=1, notes=False))
    found = pw.run(study).results["subtypes"]
    assert (found["k"], found["structure"]) == (1, False)
    study.subtypes.k = 3
    result = pw.run(study)
    assert not [row for table in result.results["subtypes"]["tables"] for row in table["rows"] if row["p"] is not None]
    assert "likely to be arbitrary" in result.report.read_text()
    # Age is left out: it does bear on the records, which end at death.
    found = {row["variable"]: row["q"] for row in result.results["subtypes"]["attributes"] if row.get("q") is not None}
    assert min(found["sex"], found["region"]) > 0.05


@pytest.mark.parametrize("repeats", [True, False])
def test_very_uneven_care_and_code_frequencies_are_no_structure(repeats):
    rng = np.random.default_rng(0)
    rates = np.outer(rng.lognormal(2, 0.9, 3000), 0.2 / np.arange(1, 151))
    counts = rng.poisson(rates) if repeats else rng.random(rates.shape) < rates / (1 + rates)
    assert structure_ratio(pw.Collection({"dx": pw.Matrix(counts, "patient", "code", kind="counts")}), 0) < MARGIN


def test_correlated_numbers_are_no_structure_but_two_clouds_are():
    points = np.random.default_rng(0).normal(size=(600, 6)) @ np.random.default_rng(1).normal(size=(6, 6))
    ratios = [
        structure_ratio(
            pw.Collection({"x": pw.Matrix(points + shift * (np.arange(600) % 2)[:, None], "p", "c", kind="numbers")}), 0
        )
        for shift in (0, 8)
    ]
    assert ratios[0] < MARGIN < ratios[1]


def test_a_shuffle_keeps_both_margins():
    values = sp.csr_array(np.random.default_rng(0).random((200, 30)) < 0.2, dtype=np.float32)
    other = swapped(values, np.random.default_rng(0))
    assert all((values.sum(axis) == other.sum(axis)).all() for axis in (0, 1))
    assert (values * other).sum() < 0.3 * values.sum()


def test_shuffled_labels_give_an_interval_that_covers_chance():
    episodes, codes = stays(600)
    episodes["label"] = np.random.default_rng(0).permutation(episodes.label)
    auroc = pw.run(stay_study(episodes, codes, predict={"label": {"column": "label"}})).results["prediction"][
        "metrics"
    ]["blend"]["auroc"]
    assert auroc["low"] <= 0.5 <= auroc["high"]


def test_the_change_from_icd9_to_icd10_is_no_subtype():
    episodes, codes = stays(600)
    older = {"E11.9": "250.00", "J45.909": "493.90", "K21.9": "530.81", "N18.9": "585.9"}
    codes = codes[codes.code.isin(older)]
    codes = codes.assign(code=codes.code.where(codes.id < episodes.id[300], codes.code.map(older)))
    assert pw.run(stay_study(episodes, codes, subtypes={})).results["subtypes"]["k"] == 1
