import json
import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import cli, stay_study, stays, study_in
from sklearn.metrics import roc_auc_score

import phenoweave as pw
from phenoweave.simulate import simulate

PREDICT = {"label": {"column": "label"}}


def test_the_run_folder(both):
    assert {path.name for path in both.path.iterdir()} == {
        "report.html",
        "results.json",
        "study.yaml",
        "manifest.json",
        "model",
        "private",
    }
    assert {path.suffix for path in (both.path / "model").iterdir()} == {".json", ".safetensors", ".txt"}
    assert list(both.cohort) == ["episode_id", "subject_id", "group", "start", "end", "split", "met"]
    assert list(both.predictions) == ["episode_id", "split", "label", "prediction", "probability"]
    assert list(both.subtypes) == ["episode_id", "subtype", "confidence"]
    assert np.stack(both.embeddings.embedding).shape == (len(both.cohort), 128)
    manifest = json.loads((both.path / "manifest.json").read_text())
    assert (manifest["format"], len(manifest["inputs"])) == (1, 7)
    assert [stage["stage"] for stage in manifest["stages"]] == ["data", "prediction", "subtypes", "scoring", "report"]
    assert "earlier_diagnoses" in pw.Study.read(both.path / "study.yaml").views
    assert both._repr_html_().startswith("<iframe")


def test_the_reported_figure_is_that_of_the_test_rows(both):
    test, found = both.predictions.query("split == 'test'"), both.results["prediction"]
    auroc = found["metrics"]["blend"]["auroc"]
    assert auroc["low"] < auroc["value"] == pytest.approx(roc_auc_score(test.label, test.probability), abs=1e-4)
    assert auroc["value"] > 0.65
    assert set(found["metrics"]) == {"blend", "dcmf", "lightgbm", "logistic"}


def test_variables_that_built_the_subtypes_get_no_p_value(both):
    tables = both.results["subtypes"]["tables"]
    tested = {table["kind"] for table in tables if any(row["p"] is not None for row in table["rows"])}
    assert "diagnosis" in {table["kind"] for table in tables} - tested
    assert "measurement" in tested


def test_similar_and_explain(both, world):
    episode = both.cohort.episode_id[0]
    found = both.similar(episode, 5)
    vectors = np.stack(both.embeddings.embedding)
    cosines = vectors @ vectors[0] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vectors[0])
    assert list(found.episode_id) == list(both.cohort.episode_id[np.argsort(-cosines)[1:6]])
    assert all(found.shared.map(len))
    assert found.episode_id[0] in cli("similar", both.path, episode).stdout
    assert both.explain(episode).effect.abs().is_monotonic_decreasing
    assert cli("similar", both.path, "nobody").returncode == 2


def test_many_classes_with_blank_labels_and_no_test_labels():
    episodes, codes = stays()
    part = np.array(["train", "train", "validation", "test"] * 100)
    grade = pd.cut(episodes.score, [-9, 0, 2, 9], labels=["low", "mid", "high"]).astype(str)
    episodes = episodes.assign(part=part, label=grade.where((part != "test") & (episodes.index % 10 > 0)))
    result = pw.run(stay_study(episodes, codes, predict=PREDICT, split={"column": "part"}))
    found = result.predictions
    assert (found.prediction == grade)[part == "test"].mean() > 0.65
    np.testing.assert_allclose(
        found[["probability_low", "probability_mid", "probability_high"]].max(axis=1), found.probability
    )
    assert result.results["prediction"]["evaluated_on"] == "validation"
    assert "no test labels" in result.report.read_text()


def test_regression_with_tuning():
    result = pw.run(stay_study(*stays(), predict={"label": {"column": "score"}, "tune": 2, "model": "dcmf"}))
    assert result.results["prediction"]["metrics"]["dcmf"]["r2"]["value"] > 0.7
    assert not list((result.path / "model").glob("*.txt"))


def test_multilabel():
    episodes, codes = stays()
    result = pw.run(
        stay_study(episodes.assign(old=episodes.age > 60), codes, predict={"label": {"column": ["label", "old"]}})
    )
    assert result.results["prediction"]["metrics"]["blend"]["macro_auroc"]["value"] > 0.9
    assert set(result.predictions.prediction) == {"", "label", "old", "label|old"}


def test_with_many_labels_one_hold_out_decides_and_the_blend_is_calibrated(monkeypatch):
    monkeypatch.setattr("phenoweave.prediction.problem.FEW_LABELS", 1000)
    result = pw.run(stay_study(*stays(3000), predict=PREDICT))
    assert result.results["prediction"]["folds"] == 1
    for point in result.results["prediction"]["calibration"]:
        assert point["observed"] == pytest.approx(point["predicted"], abs=0.15)


def test_a_feature_that_gives_the_label_away_is_named_at_the_top():
    episodes, codes = stays()
    codes = pd.concat([codes, episodes[episodes.label == 1][["id"]].assign(code="Z66")])
    page = pw.run(stay_study(episodes, codes, predict=PREDICT | {"model": "logistic"})).report.read_text()
    assert "nearly gives the label away: Do not resuscitate (Z66)" in page.partition("<main>")[0]


def test_with_neither_question_a_run_gives_embeddings():
    result = pw.run(stay_study(*stays(60)))
    assert (len(result.embeddings), result.predictions, result.subtypes) == (60, None, None)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("1,a,1\n2,b,0", "predict: {label: {column: lable}}", "no column 'lable' in people.csv. Did you mean 'label'"),
        ("1,a,1\n2,b,0", "predikt: {}", "Did you mean 'predict'"),
        ("", "", "people.csv has no rows"),
        ("\n".join(f"{i},{i % 2},1" for i in range(60)), "predict: {label: {column: label}}", "only one class (1)"),
    ],
    ids=["column", "key", "empty", "one class"],
)
def test_a_mistake_exits_2_and_leaves_nothing(tmp_path, rows, settings, message):
    (tmp_path / "people.csv").write_text(f"id,x,label\n{rows}\n")
    (tmp_path / "study.yaml").write_text("data: {subjects: {file: people.csv, id: id, attributes: [x]}}\n" + settings)
    done = cli("run", tmp_path / "study.yaml", "--out", tmp_path / "run")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"people.csv", "study.yaml"}


def test_help_and_check_need_no_torch(world):
    for arguments in (["--help"], ["check", str(world / "cough.yaml")]):
        done = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert done.returncode == 0
        assert not [line for line in done.stderr.splitlines() if line.endswith("| torch")]


def test_progress_shows_on_a_terminal_only(tmp_path):
    assert cli("simulate", tmp_path / "piped", "--patients", 50).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "phenoweave", "simulate", tmp_path / "shown"],
        stderr=terminal,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    assert b"Simulating" in os.read(screen, 10_000)


def test_the_simulator_is_seeded(tmp_path):
    one, same, other = (
        simulate(tmp_path / str(i), 100, seed).with_name("diagnoses.csv").read_bytes()
        for i, seed in enumerate((1, 1, 2))
    )
    assert one == same != other


def test_a_cohort_file_keeps_formulas_as_text(tmp_path):
    (tmp_path / "people.csv").write_text("id\n=cmd()\n-12\n007\n")
    study_in(tmp_path, "data: {subjects: {file: people.csv, id: id}}")
    cli("cohort", tmp_path / "study.yaml", "--out", tmp_path / "cohort.csv")
    assert list(pd.read_csv(tmp_path / "cohort.csv", dtype=str).subject_id) == ["-12", "007", "'=cmd()"]


@pytest.mark.parametrize("test_share", [0.2, 0.99])
def test_check_shows_a_cohort_that_is_too_small_to_learn_from(tmp_path, test_share):
    (tmp_path / "people.csv").write_text("id,age,y,note\n1,50,0,cough\n2,60,1,fever\n")
    events = "[{file: people.csv, kind: note, text: note}, {file: people.csv, kind: measurement, values: age}]"
    data = f"data: {{subjects: {{file: people.csv, id: id, attributes: age}}, events: {events}}}"
    study_in(tmp_path, f"{data}\npredict: {{label: {{column: y}}}}\nsplit: {{test: {test_share}, validation: 0}}")
    done = cli("check", tmp_path / "study.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    assert "a run would stop" in done.stdout
