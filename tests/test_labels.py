"""Labels with the right denominators, and splits that keep subjects whole."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import cohort_of, prepared, stay_study, stays, study_in, write

import phenoweave as pw
from phenoweave import spec
from phenoweave.prediction.targets import infer_target


@pytest.fixture
def labelled(tmp_path):
    write(
        tmp_path,
        people="""
            id,died,followed
            lives,,2021-01-01
            dies_in,2020-01-05,2020-01-05
            dies_early,2020-01-01 20:00,2020-01-01
            dies_after,2020-01-20,2020-01-20
            lost,,2020-01-10
            lost_with,,2020-01-10
            short,,2021-01-01
            early,,2021-01-01""",
        stays="\n".join(
            [
                "id,who,start,end",
                "short,short,2020-01-01 08:00,2020-01-01 18:00",
                "again,lives,2020-02-04 18:00,2020-02-04 19:00",
            ]
            + [
                f"{n},{n},2020-01-01 08:00,2020-01-05 10:00"
                for n in ("lives", "dies_in", "dies_early", "dies_after", "lost", "lost_with", "early")
            ]
        ),
        dx="who,time,code\nlost_with,2020-01-08 09:00,A41.9\nearly,2020-01-01 09:00,A41.9\nlives,2019-01-01 09:00,A41.9",
    )
    data = """
        data:
          subjects: {file: people.csv, id: id, death: died, observed_to: followed}
          episodes: {file: stays.csv, id: id, subject: who, start: start, end: end}
          events: {file: dx.csv, subject: who, time: time, kind: diagnosis, system: icd10cm, code: code}
        concepts: {sepsis: {codes: [A41*]}}
        predict: """

    def build(predict):
        cohort, left = cohort_of(study_in(tmp_path, data + predict))
        return cohort.label.to_dict(), left

    return build


def test_death_in_the_episode(labelled):
    labels, left = labelled("{label: {outcome: death}, at: 24h}")
    assert labels == {"dies_in": "1"} | dict.fromkeys(["lives", "dies_after", "lost", "lost_with", "early"], "0")
    assert left == {"Ended before the prediction time": 2, "Died before the prediction time": 1}


def test_an_outcome_within_the_horizon_counts_however_short_the_follow_up(labelled):
    labels, left = labelled("{label: {outcome: sepsis, within: 30d}, at: 24h}")
    assert labels == {"lives": "0", "lost_with": "1"}
    assert left["Had the outcome before the prediction time"] == left["Followed for less than the horizon"] == 1
    assert left["Died within the horizon, without the outcome"] == 2


def test_death_within_a_horizon(labelled):
    labels, _ = labelled("{label: {outcome: death, within: 30d}, at: 24h}")
    assert labels == {"lives": "0", "early": "0", "dies_in": "1", "dies_after": "1"}


@pytest.mark.parametrize(("days", "label"), [(30, "0"), (31, "1")])
def test_readmission_counts_from_discharge(labelled, days, label):
    labels, left = labelled(f"{{label: {{outcome: readmission, within: {days}d}}, at: end}}")
    assert (labels["lives"], left["Died before the prediction time"]) == (label, 2)


def test_length_of_stay(labelled):
    assert float(labelled("{label: {outcome: length_of_stay}, at: 24h}")[0]["lives"]) == pytest.approx(4 + 2 / 24)
    assert labelled("{label: {outcome: length_of_stay, over: 4d}, at: 24h}")[0]["lives"] == "1"


def test_the_primary_diagnosis_is_no_feature_of_itself():
    episodes, _ = stays(100)
    episodes = episodes.assign(dx1=np.tile(["I50.9", "J45.909"], 50), dx2=np.tile(["I50.9", "K21.9"], 50))
    data = {
        "episodes": {"file": episodes, "id": "id"},
        "events": {"file": episodes, "kind": "diagnosis", "system": "icd10cm", "code": ["dx1", "dx2"]},
    }
    found = prepared(pw.Study(data=data, predict={"label": {"primary_diagnosis": "chapter"}}))
    assert found.labels[0].to_pylist()[:2] == ["Circulatory", "Respiratory"]
    assert not [column for column in found.views.matrices["diagnoses"].column_ids if "I50" in column or "J45" in column]


def test_the_events_that_define_a_group_are_no_features_of_it(world):
    settings = pw.Study.read(world / "cough.yaml").settings() | {
        "predict": {"label": {"group": "chronic"}, "at": "120d"}
    }
    words = " ".join(
        label for labels in prepared(pw.Study(**settings)).views.labels.values() for label in labels
    ).lower()
    assert "asthma" in words
    assert not [word for word in ("coug", "r05", "benzonatate") if word in words]


@pytest.mark.parametrize("split", [{}, {"by": "time"}, {"by": "region"}])
def test_a_subject_is_on_one_side(world, split):
    cohort, _ = cohort_of(
        pw.Study(data=pw.Study.read(world / "study.yaml").data, predict={"label": {"column": "sex"}}, split=split)
    )
    assert set(cohort.split) == {"train", "validation", "test"}
    assert cohort.groupby("subject_id").split.nunique().max() == 1
    if split.get("by") == "time":
        assert cohort.start[cohort.split == "train"].max() < cohort.start[cohort.split == "test"].min()


def test_a_given_split_that_cuts_a_subject_is_refused():
    episodes, _ = stays(20)
    data = {"episodes": {"file": episodes.assign(part=["train", "Test"] * 10), "id": "id", "subject": "sex"}}
    with pytest.raises(pw.PhenoweaveError, match="on two sides"):
        cohort_of(pw.Study(data=data, split={"column": "part"}))


def target(values, **settings):
    cells = [pa.chunked_array([values], pa.string())]
    found = infer_target(spec.Predict(label={"column": "y"}, **settings), cells, np.ones(len(values), bool))
    return found.task, found.classes, found.encode(cells).tolist()


def test_tasks_are_inferred():
    assert target(["Yes", "no", "yes", None, "NO", "Yes", "no"]) == ("binary", ["no", "Yes"], [1, 0, 1, -1, 0, 1, 0])
    assert target(["1.0", "0", "1", "1", "NA"]) == ("binary", ["0", "1"], [1, 0, 1, 1, -1])
    assert target(["a", "b", "None"])[:2] == ("multiclass", ["None", "a", "b"])
    assert target(["a", "b", "c"], positive="B") == ("binary", ["not b", "b"], [0, 1, 0])
    assert target(["1.5", "2", "7"]) == ("regression", [], [[1.5], [2], [7]])
    assert target(["a|b", "b"], task="multilabel") == ("multilabel", ["a", "b"], [[1, 1], [0, 1]])
    for pair in (["dead", "alive"], ["1", "2"]):
        with pytest.raises(pw.PhenoweaveError, match=r"predict\.positive"):
            target(pair)


def test_a_label_listed_among_the_attributes_is_no_feature():
    study = stay_study(*stays(), predict={"label": {"column": "sex"}, "positive": "f"})
    assert list(prepared(study).attributes) == ["age"]
