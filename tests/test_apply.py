import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, stay_study, stays

import phenoweave as pw
from phenoweave.simulate import simulate


@pytest.fixture
def model(both, tmp_path):
    """A folder with nothing but the model."""
    return shutil.copytree(both.path / "model", tmp_path / "sent/model").parent


def test_a_runs_own_data_give_its_numbers_in_a_new_process(both, world, model, tmp_path):
    copy = shutil.copytree(world, tmp_path / "copy", ignore=shutil.ignore_patterns("graph.csv"))
    done = cli("apply", model, copy / "mortality.yaml", "--out", tmp_path / "again")
    assert done.returncode == 0, done.stderr
    again = pw.load(tmp_path / "again")
    for table in ("cohort", "predictions", "subtypes"):
        pd.testing.assert_frame_equal(getattr(again, table), getattr(both, table), atol=1e-6)
    np.testing.assert_allclose(np.stack(again.embeddings.embedding), np.stack(both.embeddings.embedding), atol=1e-5)
    assert again.results["prediction"]["metrics"] == both.results["prediction"]["metrics"]
    assert not (again.path / "model").exists()


def test_another_hospital_with_new_codes_and_a_missing_view(both, tmp_path):
    folder = simulate(tmp_path / "other", 900, seed=5, subtypes=6, notes=False).parent
    result = both.apply(pw.Study(data=pw.Study.read(folder / "study.yaml").data))
    assert set(result.cohort.split) == {"test"}
    assert result.results["prediction"]["metrics"]["blend"]["auroc"]["value"] > 0.6
    assert [card["name"] for card in result.results["subtypes"]["cards"]] == [
        card["name"] for card in both.results["subtypes"]["cards"]
    ]
    drift = result.results["drift"]
    assert "notes" in [view["view"] for view in drift["views"] if view["missing"]]
    assert drift["features"]


def test_one_new_patient_without_a_label_scores_as_in_a_crowd():
    episodes, codes = stays()
    run = pw.run(stay_study(episodes, codes, predict={"label": {"column": "label"}}))
    alone = run.apply(stay_study(episodes.drop(columns="label")[:1], codes))
    assert alone.predictions.probability[0] == pytest.approx(run.predictions.probability[0], abs=1e-5)
    assert alone.results["prediction"]["evaluated_on"] is None


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors", "*.txt"])
@pytest.mark.parametrize(
    "damage", [lambda content: content[: len(content) // 2], lambda content: content.replace(b"12", b"13")]
)
def test_a_damaged_file_is_refused(model, pattern, damage):
    file = next((model / "model").glob(pattern))
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(pw.PhenoweaveError, match="damaged"):
        pw.load(model)


def test_a_newer_format_is_refused(model):
    file = model / "model/model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(pw.PhenoweaveError, match="newer phenoweave"):
        pw.load(model)


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("fixtures/format-*")), ids=lambda folder: folder.name
)
def test_models_saved_in_every_format_still_score_alike(folder):
    result = pw.load(folder).apply(stay_study(*stays(20, seed=9)))
    expected = json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(result.predictions.probability, expected["probability"], atol=1e-4)
    assert list(result.subtypes.subtype) == expected["subtype"]
