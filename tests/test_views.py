import numpy as np
import pandas as pd
import pytest
from helpers import prepared, stay_study, stays

import phenoweave as pw
from phenoweave.views.scaling import fit_scale, scaled


def column(views, matrix, name):
    found = views.matrices[matrix]
    return found.values[:, [list(found.column_ids).index(name)]].toarray()[:, 0]


@pytest.fixture(scope="module")
def results():
    rng = np.random.default_rng(0)
    labs = pd.DataFrame(
        {
            "id": np.repeat([f"{i:03}" for i in range(200)], 12),
            "hour": np.tile(np.arange(1, 48, 4), 200),
            "value": rng.normal(100, 10, 2400),
        }
    )
    labs["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(labs.hour, unit="h")
    labs["unit"] = np.where(labs.id < "150", "mg/dL", "mmol/L")
    events = {
        "file": labs.assign(test="glucose"),
        "subject": "id",
        "time": "time",
        "kind": "measurement",
        "code": "test",
        "value": "value",
        "unit": "unit",
    }
    return labs, prepared(pw.Study(data={"events": events})).views


@pytest.mark.parametrize(
    ("name", "hours", "summary"),
    [
        ("last\tall", 0, lambda rows: rows.value.iloc[-1]),
        ("first\tall", 0, lambda rows: rows.value.iloc[0]),
        ("spread\tall", 0, lambda rows: rows.value.std()),
        ("trend\tall", 0, lambda rows: np.polyfit(rows.hour, rows.value, 1)[0]),
        ("highest\t24h", 24, lambda rows: rows.value.max()),
    ],
)
def test_summaries_rank_as_those_of_pandas(results, name, hours, summary):
    labs, views = results
    expected = labs[(labs.hour >= hours) & (labs.id < "150")].groupby("id").apply(summary)
    found = column(views, "measurements.values", f":glucose\tmg/dl\t{name}")
    assert (np.argsort(found[:150]) == np.argsort(expected.to_numpy())).all()
    assert not found[150:].any(), "another unit is another column"


def test_a_scale_keeps_order_and_no_extreme_value():
    values = np.append(np.random.default_rng(0).normal(size=500), 1234.5)
    scale = fit_scale(values)
    assert max(scale[0]) < 3
    assert (np.diff(scaled(np.sort(values), scale)) >= 0).all()


def test_masked_ages_and_bands():
    episodes, codes = stays(120)
    ages = prepared(stay_study(episodes.assign(age=["300", "> 89", "45"] * 40), codes)).attributes["age"]
    assert ages.number[:3].tolist() == [90, 90, 45]
    views = prepared(stay_study(episodes.assign(age=["[70-80)", "[0-10)", "[100-110)"] * 40), codes)).views
    seventy, child, oldest = column(views, "attributes.values", "age")[:3]
    assert child < seventy < oldest
    assert column(views, "attributes", "age = [70-80)")[:3].tolist() == [1, 0, 0]


def test_notes_give_words_and_concepts_with_negation_apart():
    texts = ["Has asthma. Takes albuterol after bronchoscopy.", "No asthma. Mother has gout."] * 20
    notes = pd.DataFrame({"id": [f"{i:02}" for i in range(40)], "text": texts, "drug": "Albuterol 90 mcg"})
    notes.loc[0, "text"] += " Zebedee visited."
    links = {"file": notes, "subject": "id"}
    views = prepared(
        pw.Study(
            data={"events": [links | {"kind": "note", "text": "text"}, links | {"kind": "medication", "code": "drug"}]}
        )
    ).views
    assert column(views, "noted_diseases", "icd10cm:J45")[:2].tolist() == [1, 0]
    assert column(views, "noted_diseases", "icd10cm:J45 = negated")[:2].tolist() == [0, 1]
    assert column(views, "noted_medications", ":albuterol")[:2].tolist() == [1, 0]
    assert not [label for label in views.labels["noted_diseases"] if "gout" in label.lower()]
    words = list(views.matrices["notes"].column_ids)
    assert "takes albuterol" in words
    assert not [word for word in words if word.startswith("zebe")]
    assert np.allclose((views.matrices["notes"].values ** 2).sum(1), 1)


@pytest.mark.parametrize("name", ["terms.csv", "MRCONSO.RRF"])
def test_the_users_own_dictionary(tmp_path, name):
    rows = {
        "terms.csv": "term,type,code\nwater pill,drug,umls:C0016860\n",
        "MRCONSO.RRF": 'C0016860|ENG|P|L|PF|S|Y|A||||RXNORM|IN|4603|Water "pill|0|N||\nC0016860|ENG|S|L|PF|S|Y|A||||MSH|IN|D1|water pill|0|N||\n',
    }
    (tmp_path / name).write_text(rows[name])
    notes = pd.DataFrame({"id": range(20), "text": "Takes water pills for asthma."})
    views = prepared(
        pw.Study(
            data={"events": {"file": notes, "subject": "id", "kind": "note", "text": "text"}},
            dictionary={"file": tmp_path / name},
        )
    ).views
    assert column(views, "noted_medications", "umls:C0016860").all()
    assert "noted_diseases" not in views.matrices


def test_vectors_made_elsewhere_are_averaged_and_not_seen_early():
    episodes = pd.DataFrame({"id": list("abc"), "start": "2020-01-01 08:00", "y": [0, 1, 0]})
    vectors = pd.DataFrame(
        {
            "id": list("aabb"),
            "at": ["2020-01-01 09:00"] * 3 + ["2020-01-03 09:00"],
            "v": [[0.0, 1], [2, 1], [3, 1], [99, 99]],
        }
    )
    study = pw.Study(
        data={"episodes": {"file": episodes, "id": "id", "start": "start"}},
        views={"image": {"kind": "embedding", "file": vectors, "episode": "id", "time": "at"}},
        predict={"label": {"column": "y"}, "at": "24h"},
        split={"test": 0, "validation": 0},
    )
    np.testing.assert_allclose(
        prepared(study).views.matrices["image"].values.toarray(),
        np.array([[-1, 0], [1, 0], [0, 0]]) * 2**0.5,
        atol=1e-6,
    )


def test_a_view_of_a_kind_that_is_not_there():
    with pytest.raises(pw.PhenoweaveError, match="Did you mean 'diagnosis'"):
        prepared(stay_study(*stays(), views={"dx": {"kind": "diagnoses"}}))
