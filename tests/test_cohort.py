from datetime import date, timedelta

import pandas as pd
import pytest
from helpers import cli, cohort_of, prepared, study_in, write
from histories import as_set, by_hand, histories, rule_study
from hypothesis import given
from hypothesis import strategies as st

import phenoweave as pw

START = date(2018, 6, 10)
ADULT = "1970-01-01"
# Each subject's birth, coded coughs, other records, and expected group and index day.
COUGHS = {
    "exactly 56 days": (ADULT, [0, 9, 56], [], ("chronic", 0)),
    "55 days": (ADULT, [0, 9, 55], [], ("other", 0)),
    "day 120": (ADULT, [0, 2, 120], [], ("chronic", 0)),
    "day 121": (ADULT, [0, 2, 121], [], ("other", 0)),
    "two days": (ADULT, [0, 0, 70], [], ("other", 0)),
    "fourth makes the span": (ADULT, [0, 1, 2, 70], [], ("chronic", 0)),
    "later window": (ADULT, [0, 300, 330, 360], [], ("chronic", 300)),
    "three kinds": (
        ADULT,
        [0],
        [("drug", 20, "Tessalon 100 MG"), ("note", 70, "No fever. Coughs at night.")],
        ("chronic", 0),
    ),
    "negated": (ADULT, [0, 20], [("note", 70, "Denies wheeze or cough."), ("note", 71, "Cough: none")], ("other", 0)),
    "not theirs": (ADULT, [0, 20], [("note", 70, "His wife has a cough.\nReturn if a cough starts.")], ("other", 0)),
    "not a cough drug": (
        ADULT,
        [0, 20],
        [("drug", 70, "dextromethorphan-quinidine"), ("drug", 9, "prilocaine")],
        ("other", 0),
    ),
    "inhibitor inside": (ADULT, [0, 20, 70], [("drug", 120, "ZESTRIL 5mg")], None),
    "inhibitor before": (ADULT, [0, 20, 70], [("drug", -1, "ramipril")], ("chronic", 0)),
    "18 tomorrow": ("2000-06-11", [0, 20, 70], [], None),
    "18 today": ("2000-06-10", [0, 20, 70], [], ("chronic", 0)),
    "85": ("1932-06-11", [0], [], ("other", 0)),
    "never": (ADULT, [], [], None),
}


@pytest.mark.parametrize("command", [("check", "--cohort"), ("cohort", "--out")])
def test_the_chronic_cough_rule(tmp_path, command):
    rows = [(name, "code", day, "r05.3" if day else "R05") for name, (_, days, _, _) in COUGHS.items() for day in days]
    rows += [(name, *record) for name, (_, _, records, _) in COUGHS.items() for record in records]
    events = pd.DataFrame(
        [(n, kind, START + timedelta(day), what) for n, kind, day, what in rows], columns=["id", "kind", "day", "what"]
    )
    events.to_csv(tmp_path / "events.csv", index=False)
    pd.DataFrame({"id": COUGHS.keys(), "born": [case[0] for case in COUGHS.values()]}).to_csv(
        tmp_path / "people.csv", index=False
    )
    study_in(
        tmp_path,
        """
        data:
          subjects: {file: people.csv, id: id, birth: born}
          events:
            - {file: events.csv, subject: id, time: day, keep: {kind: code}, kind: diagnosis, system: icd10cm, code: what}
            - {file: events.csv, subject: id, time: day, keep: {kind: drug}, kind: medication, code: what}
            - {file: events.csv, subject: id, time: day, keep: {kind: note}, kind: note, text: what}
        cohort: {preset: chronic-cough, balance: false}""",
    )
    done = cli(command[0], tmp_path / "study.yaml", command[1], tmp_path / "cohort.csv")
    assert done.returncode == 0, done.stderr
    found = {
        row.subject_id: (row.group, (date.fromisoformat(row.start) - START).days)
        for row in pd.read_csv(tmp_path / "cohort.csv").itertuples()
    }
    assert found == {name: case[3] for name, case in COUGHS.items() if case[3]}


@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.integers(0, 30),
    st.integers(0, 20),
    st.integers(0, 15),
    st.integers(0, 10),
    st.booleans(),
)
def test_sql_agrees_with_a_plain_reading_of_the_rules(seed, at_least, within, spanning, window, before, every):
    tables, rule = histories(seed), (at_least, within, spanning, window, before, every)
    assert as_set(cohort_of(rule_study(*tables, *rule))[0]) == by_hand(*tables, *rule)


def test_the_preset_finds_the_simulators_coughs(world):
    study = pw.Study.read(world / "cough.yaml")
    study.cohort.balance = False
    truth = pd.read_csv(world / "truth.csv").set_index("patient_id").cough
    found = cohort_of(study)[0].group
    assert len(found) > 500
    assert ((found == "chronic") == (truth[found.index] == "chronic")).all()
    assert "none" not in set(truth[found.index])


@pytest.fixture
def clinic(tmp_path):
    write(
        tmp_path,
        people="id,born,died\na,1950-01-01,\nb,1950-01-01,\nc,1950-01-01,2019-12-01",
        visits="""
            id,who,start,end,type
            a1,a,2018-01-01 08:00,2018-01-01 09:00,clinic
            a2,a,2020-01-01 08:00,2020-01-01 09:00,clinic
            a3,a,2020-01-01 14:00,2020-01-03 09:00,ward
            b1,b,2020-02-01 08:00,2020-02-01 09:00,clinic
            c1,c,2020-02-01 08:00,2020-02-01 09:00,clinic""",
        dx="visit,code\na2,E11.9\na3,E11.65\nb1,E13.9",
        labs="visit,test,value,unit\na2,HbA1c,7.0,%\nb1,HbA1c,48,mmol/mol\na1,HbA1c,5.0,%",
    )
    data = """
        data:
          subjects: {file: people.csv, id: id, birth: born, death: died}
          episodes: {file: visits.csv, id: id, subject: who, start: start, end: end, type: type}
          events:
            - {file: dx.csv, episode: visit, kind: diagnosis, system: icd10cm, code: code}
            - {file: labs.csv, episode: visit, kind: measurement, code: test, value: value, unit: unit}
        """
    return lambda *lines: study_in(tmp_path, data + "\n        ".join(lines))


@pytest.mark.parametrize(
    ("concept", "cohort", "expected"),
    [
        ("{codes: [E11], descendants: true}", "{groups: {g: {concept: c}}}", "a2"),
        ("{codes: [E11-E13]}", "{groups: {g: {concept: c}}, episodes: every}", "a2 a3 b1"),
        ("{system: ccs, codes: [49], descendants: true}", "{groups: {g: {concept: c}}, episodes: every}", "a2 b1"),
        ("{codes: [E1*]}", "{groups: {g: {concept: c, at_least: 2, count: visits}}}", "a2"),
        ("{names: [hba1c], at_least: 6.5, unit: '%'}", "{require: {with: c}}", "a2 a3"),
        ("{kind: measurement}", "{require: {with: c, from: ever, to: -1d}}", "a2 a3"),
        ("{codes: [Z99]}", "{require: {without: c}}", "a1 a2 a3 b1"),
        ("{codes: [Z99]}", "{require: {visit_type: WARD}}", "a3"),
        ("{codes: [Z99]}", "{require: {prior_observation: 365d}}", "a2 a3"),
        ("{codes: [Z99]}", "{require: {dates: [2020-01-01, null]}, episodes: first}", "a2 b1"),
        ("{codes: [Z99]}", "{episodes: whole}", "a b c"),
    ],
)
def test_concepts_and_requirements(clinic, concept, cohort, expected):
    assert list(cohort_of(clinic(f"concepts: {{c: {concept}}}", f"cohort: {cohort}"))[0].index) == expected.split()


def test_death_before_admission_has_its_own_line(clinic):
    assert cohort_of(clinic())[1] == {"Death recorded before the start": 1}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["concepts: {c: {codes: [Z99]}}", "cohort: {groups: {g: {concept: c}}}"], "'c' matches nothing"),
        (["concepts: {c: {codes: [Z99]}}", "predict: {label: {outcome: c}, at: 0h}"], "'c' matches nothing"),
        (["concepts: {c: {names: [hba1c], above: 6}}", "cohort: {require: {with: c}}"], "several units"),
        (["cohort: {require: {age: [0, 5]}}"], "cohort is empty.* age unknown or not 0 to 5"),
    ],
)
def test_errors(clinic, lines, message):
    with pytest.raises(pw.PhenoweaveError, match=message):
        cohort_of(clinic(*lines))


def test_a_part_that_matches_nothing_is_only_reported(clinic):
    found = prepared(clinic("concepts: {c: [{codes: [E11*]}, {codes: [Z99]}]}", "cohort: {require: {with: c}}"))
    assert found.quality["remarks"] == ["Part 2 of the concept 'c' matches nothing in the data."]


def cough_cohort(world, cohort, **sections):
    settings = pw.Study.read(world / "cough.yaml").settings()
    del settings["subtypes"]
    return cohort_of(pw.Study(**settings | {"cohort": settings["cohort"] | cohort} | sections))[0]


def test_balance_is_among_training_rows_only_when_predicting(world):
    assert cough_cohort(world, {}).group.value_counts().nunique() == 1
    predict = {"label": {"group": "chronic"}, "at": "1d"}
    balanced, natural = (cough_cohort(world, {"balance": flag}, predict=predict) for flag in (True, False))
    assert balanced[balanced.split == "train"].group.value_counts().nunique() == 1
    assert list(balanced.index[balanced.split != "train"]) == list(natural.index[natural.split != "train"])


def test_matched_controls_never_outnumber_their_cases(world):
    cohort = cough_cohort(world, {"match": {"by": ["sex", "region"]}}).join(
        pd.read_csv(world / "patients.csv").set_index("patient_id")
    )
    sizes = cohort.groupby(["sex", "region", "group"]).size().unstack()
    smaller = sizes.sum().idxmax()
    assert (sizes.le(sizes[smaller], axis=0)).all().all()
    assert sizes.min().min() > 10
