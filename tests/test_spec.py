import json

import pytest
from helpers import cli, study_in

import phenoweave as pw

DATA = "data: {subjects: {file: people.csv, id: id}}\n"


def test_bare_codes_and_words_stay_text(tmp_path):
    study = study_in(
        tmp_path, DATA + "concepts: {c: {codes: [0389, 786.20, 1e3]}}\npredict: {label: {column: y}, positive: NO}"
    )
    assert study.concepts["c"][0].codes == ["0389", "786.20", "1e3"]
    assert study.predict.positive == "NO"
    assert study.data.subjects.file == tmp_path / "people.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "subtype: {k: 3}", "'subtype' is not a setting here. Did you mean 'subtypes'"),
        (DATA + "predict: {label: {colum: y}}", "predict.label: 'colum' .* 'column'"),
        (DATA + "predict: {label: {outcome: death}}", "needs `at`"),
        (DATA + "predict: {label: {outcome: death}, at: 24 hours}", "no span of time"),
        (DATA + "predict: {label: {outcome: deth}, at: 24h}", "Did you mean 'death'"),
        (DATA + "cohort: {groups: {a: {concept: cough}}}", "'cough' is not defined"),
        (DATA + "subtypes: {k: many}", "no number of subtypes"),
        (DATA + "seed: 1\nseed: 2", "line 3: 'seed' is given twice"),
        (DATA + "split: [", "line"),
        ("", "data: this setting is required"),
        ("data: {subjects: {url: 'postgresql://me:secret@db/x', table: t, id: id}}", "PGPASSWORD"),
        ("data: {subjects: {file: 'https://example.org/a.csv', id: id}}", "local path"),
        ("a: " + "[" * 30 + "]" * 30, "limit of 20 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)), "500,000 values"),
        ("#" * 2_000_001, "too large"),
    ],
    ids=lambda value: value[-25:],
)
def test_mistakes_name_the_setting_and_the_remedy(tmp_path, text, message):
    with pytest.raises(pw.PhenoweaveError, match=message) as caught:
        study_in(tmp_path, text)
    assert "secret" not in str(caught.value)


def test_keys_beside_a_preset_override_it(tmp_path):
    study = study_in(tmp_path, DATA + "cohort: {preset: chronic-cough, window: 90d}\nconcepts: {cough: {codes: [X]}}")
    assert (study.cohort.window, study.cohort.balance) == ("90d", True)
    assert study.concepts["cough"][0].codes == ["X"]
    assert "lisinopril" in study.concepts["ace_inhibitor"][0].names


def test_filled_in_settings_read_back_as_the_same_study(world):
    study = pw.Study.read(world / "cough.yaml")
    assert pw.Study(**study.settings()) == study


def test_the_published_schema_is_current_and_accepts_a_real_study(world, pytestconfig):
    import jsonschema
    import yaml

    schema = json.loads((pytestconfig.rootpath / "docs/study.schema.json").read_text())
    assert json.loads(cli("schema").stdout)["$defs"].keys() == schema["$defs"].keys(), "run python docs/generate.py"
    assert schema["properties"].keys() == pw.Study.model_fields.keys()
    jsonschema.validate(yaml.safe_load((world / "mortality.yaml").read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"data": {}, "subtype": {}}, schema)
