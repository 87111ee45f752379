import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import phenoweave as pw
from phenoweave.prediction.metrics import measuring
from phenoweave.prediction.targets import Target
from phenoweave.stats.survival import log_rank, surviving
from phenoweave.stats.testing import counts_test


@pytest.mark.parametrize(("controls", "cases", "pearson", "fisher"), [(51, 1, 0.9293, 0.604), (25, 2, 0.0255, 0.081)])
def test_the_second_papers_p_values(controls, cases, pearson, fisher):
    table = {
        "cluster": ["control"] * 8588 + ["CC-3"] * 154,
        "has": np.append(np.arange(8588) < controls, np.arange(154) < cases),
    }
    published, default = (pw.compare_groups(table, by="cluster", test=test).iloc[0] for test in ("pearson", "auto"))
    assert (round(published.p_value, 4), round(default.p_value, 3), default.test) == (pearson, fisher, "Fisher")
    assert (default["count_CC-3"], default.n_control) == (cases, 8588)


def test_one_level_missing_values_circular_variables_and_repeated_subjects():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "group": np.repeat(["a", "b"], 50),
            "same": "x",
            "age": rng.normal(size=100),
            "built": np.repeat([1, 0], 50),
            "ward": rng.choice(list("xyz"), 100),
        }
    )
    table.loc[:4, "age"] = np.nan
    found = pw.compare_groups(table, by="group", circular=["built"]).groupby("variable").first()
    assert (found.test["same"], found.missing["age"], found.effect["built"]) == ("Not testable", 5, 1)
    assert np.isnan(found.p_value["built"])
    assert found.p_value["age"] == pytest.approx(stats.kruskal(table.age[5:50], table.age[50:]).pvalue)
    assert found.q_value[["age", "ward"]].tolist() == pytest.approx(
        stats.false_discovery_control(found.p_value[["age", "ward"]])
    )
    repeated = (
        pw.compare_groups(pd.concat([table.assign(subject_id=range(100))] * 5), by="group").groupby("variable").first()
    )
    assert repeated.p_value["ward"] == pytest.approx(found.p_value["ward"])


def test_a_larger_exact_test_agrees_with_enumeration():
    table = np.array([[3, 1, 0], [1, 2, 3]])
    columns, statistic = table.sum(0), stats.chi2_contingency(table).statistic
    tops = [np.array(top) for top in itertools.product(*map(range, columns + 1)) if sum(top) == 4]
    exact = sum(
        stats.multivariate_hypergeom.pmf(top, columns, 4)
        for top in tops
        if stats.chi2_contingency([top, columns - top]).statistic >= statistic - 1e-9
    )
    assert counts_test(table).p == pytest.approx(exact, abs=0.03)


def test_survival_agrees_with_scipy():
    rng = np.random.default_rng(0)
    times, died, group = rng.integers(1, 30, 200).astype(float), rng.random(200) < 0.6, rng.integers(2, size=200)
    samples = [
        stats.CensoredData.right_censored(times[rows], ~died[rows]) for rows in (group == 0, group == 1, group >= 0)
    ]
    assert log_rank(times, died, group) == pytest.approx(stats.logrank(*samples[:2]).pvalue)
    np.testing.assert_allclose(surviving(times, died, np.arange(30)), stats.ecdf(samples[2]).sf.evaluate(np.arange(30)))


def test_weighted_measures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    weights, scores, labels = (
        rng.integers(0, 4, 300).astype(float),
        rng.normal(size=(300, 3)).round(1),
        rng.integers(3, size=300),
    )
    binary = Target("binary", ["0", "1"])
    chance, found = binary.chances(scores[:, :2])[:, 1], measuring(binary, labels % 2, scores[:, :2])(weights)
    peers = (metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss)
    assert list(found.values()) == pytest.approx([peer(labels % 2, chance, sample_weight=weights) for peer in peers])
    found = measuring(Target("multiclass", list("abc")), labels, scores)(weights)
    for average in ("macro", "weighted"):
        assert found[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(labels, scores.argmax(1), average=average, sample_weight=weights)
        )
    found = measuring(Target("regression", []), scores[:, :1], scores[:, 1:2])(weights)
    assert found["r2"] == pytest.approx(metrics.r2_score(scores[:, 0], scores[:, 1], sample_weight=weights))
