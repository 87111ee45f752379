import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import phenoweave as pw

QUICK = {"random_state": 0, "epochs": 8}
CHECKED = [
    pw.CMF(2),
    pw.SDAE((8, 4), epochs=2),
    pw.DCMF(8, epochs=2),
    pw.DCMFClassifier(16, epochs=12, learning_rate=0.01),
    pw.DCMFRegressor(16, epochs=12, learning_rate=0.01),
    pw.DCAE(3, n_members=1, n_components=8, pretrain_epochs=8, epochs=1),
]
FLOAT32 = "inference is in float32, so a row alone and in a batch agree to 1e-5, not to the check's 1e-7"
EXCEPTIONS = dict.fromkeys(["check_methods_subset_invariance", "check_methods_sample_order_invariance"], FLOAT32)


@parametrize_with_checks(CHECKED, expected_failed_checks=lambda _: EXCEPTIONS, xfail_strict=False)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ == "check_array_api_input" or "decision_function" in check.func.__name__:
        assert not estimator.__sklearn_tags__().array_api_support
        assert not hasattr(estimator, "decision_function")
    else:
        check(estimator)


def papers_shape(size=300, seed=0, lab_level=50):
    """Five matrices over six entities; genes never touch a patient. Patients with codes from the first third are cases."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=size)
    rates = np.where(np.arange(30) < 10, 0.05 + 0.35 * y[:, None], 0.15)
    ids, codes = [f"p{seed}-{i}" for i in range(size)], [f"c{i}" for i in range(30)]
    labs = np.where(rng.random((size, 4)) < 0.2, np.nan, rng.normal(lab_level + y[:, None] / 5, 1, (size, 4)))
    matrices = {
        "dx": pw.Matrix(sp.csr_array(rng.random((size, 30)) < rates), "patient", "code", ids, codes),
        "rx": pw.Matrix(rng.random((size // 2, 12)) < 0.2, "patient", "drug", ids[::2][::-1]),
        "labs": pw.Matrix(labs.T, "test", "patient", None, ids),
        "words": pw.Matrix(sp.random_array((size, 40), density=0.1, rng=seed), "patient", "word", ids),
        "kg": pw.Matrix(np.eye(3)[np.arange(30) // 10], "code", "gene", codes, ["g0", "g1", "g2"]),
    }
    return pw.Collection(matrices), y


MODELS = [
    pw.CMF(8, random_state=0),
    pw.SDAE((16, 8), **QUICK),
    pw.DCMF(16, **QUICK),
    pw.DCMF(8, recipe="paper", pretrain_epochs=1, **QUICK),
    pw.DCMFClassifier(16, **QUICK),
    pw.DCMFClassifier(8, recipe="paper", **QUICK),
    pw.DCMFRegressor(16, variational=True, **QUICK),
    pw.DCAE(2, pretrain_epochs=4, **QUICK),
    pw.DCAE(2, recipe="paper", widths=[16, 8], **QUICK),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda m: f"{type(m).__name__}-{getattr(m, 'recipe', '')}")
def test_a_patient_gets_the_same_output_alone_in_a_batch_again_and_after_loading(model, tmp_path):
    # Only the default recipe standardises numbers; the papers' networks take them as they come.
    level = 50 if getattr(model, "recipe", None) == "default" else 0
    (data, y), (new, _) = papers_shape(300, 0, level), papers_shape(20, 1, level)
    model = clone(model).fit(data, y)
    together = model.transform(new)
    assert together.dtype == np.float32
    assert together.std(0).max() > 1e-3
    np.testing.assert_allclose(np.vstack([model.transform(new[[i]]) for i in range(20)]), together, atol=1e-5)
    np.testing.assert_array_equal(clone(model).fit(data, y).transform(new), together)
    model.save(tmp_path)
    np.testing.assert_array_equal(type(model).load(tmp_path).transform(new), together)
    assert "p0-17" not in (tmp_path / "estimator.json").read_text()
    assert np.isfinite(model.transform(new.only(["dx"]))).all()


@pytest.mark.parametrize(
    "settings", [{}, {"recipe": "paper"}, {"recipe": "paper", "noise": 0.2}, {"recipe": "paper", "variational": True}]
)
def test_supervised_dcmf_learns_from_half_the_labels(settings):
    (data, y), (new, truth) = papers_shape(600), papers_shape(seed=1)
    data, new = (one.only(["dx", "rx", "kg"]) for one in (data, new))
    model = pw.DCMFClassifier(random_state=0, **settings).fit(
        data, [("no", "yes")[label] if i % 2 else None for i, label in enumerate(y)]
    )
    assert list(model.classes_) == ["no", "yes"]
    assert roc_auc_score(truth, model.predict_proba(new)[:, 1]) > 0.9


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_any_entity_carries_labels_and_every_embedding_can_be_read(recipe):
    data, _ = papers_shape()
    labels = np.arange(30) < 10
    model = pw.DCMFClassifier(8, recipe=recipe, entity="code", epochs=60, learning_rate=0.01, random_state=0).fit(
        data, labels
    )
    assert (model.predict(data) == labels).mean() > 0.9
    assert {name: codes.shape for name, codes in model.embeddings(data).items()} == {
        name: (size, 8) for name, size in data.sizes.items()
    }


def test_multilabel_and_regression():
    x = np.random.default_rng(0).normal(size=(400, 5))
    assert (pw.DCMFClassifier(random_state=0).fit(x, x[:, :3] > 0).predict(x) == (x[:, :3] > 0)).mean() > 0.9
    y = 1000 + 50 * x[:, 0]
    assert r2_score(y, pw.DCMFRegressor(random_state=0).fit(x, y).predict(x)) > 0.9


def test_a_code_that_is_new_is_read_through_the_graph():
    data, y = papers_shape(600)
    model = pw.DCMFClassifier(random_state=0).fit(data.only(["dx", "kg"]), y)
    ids = ["c29", "near the cases", "elsewhere"]
    new = pw.Collection(
        {
            "dx": pw.Matrix([[0, 3, 0], [0, 0, 3]], "patient", "code", None, ids),
            "kg": pw.Matrix(np.eye(3)[[2, 0, 1]], "code", "gene", ids, ["g0", "g1", "g2"]),
        }
    )
    near, far = model.predict_proba(new)[:, 1]
    assert near > far + 0.1


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(65, 4)), columns=list("abcd"))
    model = pw.DCMFClassifier(batch_size=32, **QUICK).fit(frame, frame.a > 0)
    np.testing.assert_array_equal(model.predict_proba(frame[list("dcba")]), model.predict_proba(frame))
    with pytest.raises(ValueError, match="missing"):
        model.predict(frame[list("abc")])


def test_grid_search_and_pipelines_split_a_collection():
    data, y = papers_shape()
    search = GridSearchCV(pw.DCMFClassifier(16, **QUICK), {"learning_rate": [0.0, 0.01]}, cv=2, scoring="roc_auc").fit(
        data, y
    )
    assert search.best_params_ == {"learning_rate": 0.01}
    for step, grid in (
        (pw.CMF(random_state=0), "cmf__n_components"),
        (pw.DCMF(**QUICK), "dcmf__n_components"),
        (pw.SDAE(**QUICK), "sdae__epochs"),
    ):
        assert (
            GridSearchCV(make_pipeline(step, LogisticRegression()), {grid: [12]}, cv=2)
            .fit(data.only(["dx", "kg"]), y)
            .best_score_
            > 0.45
        )
    assert GridSearchCV(pw.DCAE(pretrain_epochs=3, random_state=0), {"n_clusters": [1, 2]}, cv=2).fit(
        data
    ).best_params_ == {"n_clusters": 2}


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_blobs(900, 20, centers=5, cluster_std=4, random_state=0),
        lambda: make_blobs(600, 2, centers=3, random_state=1),
        lambda: make_moons(800, noise=0.05, random_state=0),
    ],
)
def test_dcae_finds_round_and_bent_clusters(make):
    x, truth = make()
    assert adjusted_rand_score(truth, pw.DCAE(truth.max() + 1, random_state=0).fit_predict(x)) > 0.9


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: pw.Matrix([[np.inf]], "a", "b"), "holds inf"),
        (lambda: pw.Matrix(np.ones((2, 2)), "a", "b", ["x", "x"]), "repeat"),
        (lambda: pw.Matrix(np.ones((2, 2)), "a", "b", ["x"]), "2 rows but 1 row ids"),
        (lambda: pw.Collection({n: pw.Matrix([[1]], "a", n, [n]) for n in "xy"}), "match none"),
        (
            lambda: pw.Collection({str(n): pw.Matrix(np.ones((n, 1)), "a", "b") for n in (2, 3)}),
            "ids, or the same size",
        ),
        (lambda: pw.DCMF(entity="patients").fit(papers_shape()[0]), "Did you mean 'patient'"),
        (lambda: pw.DCMFClassifier().fit(np.eye(3), [0, 1]), "a label for each"),
        (lambda: pw.DCMFClassifier().fit(np.eye(3), [1, 1, np.nan]), "one class"),
        (lambda: pw.DCAE(recipe="best").fit(np.eye(9)), "none of default, paper"),
        (lambda: pw.DCAE(device="cuda:99x").set_params(device="tpu").fit(np.eye(9)), "no device"),
        (lambda: pw.DCMF(recipe="paper", epochs=1).fit(np.eye(9) * 1e30), "loss was not finite"),
    ],
)
def test_clear_errors(action, message):
    with pytest.raises(pw.PhenoweaveError, match=message):
        action()
