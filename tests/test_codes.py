import pandas as pd
import pytest
from helpers import prepared, read, stay_study, stays, write

import phenoweave as pw
from phenoweave import engines
from phenoweave.codes import groupings, hierarchy


def codes(cells, system="icd9cm", kind="diagnosis"):
    frame = pd.DataFrame({"id": [f"{i:02}" for i in range(len(cells))], "code": cells})
    return [
        f"{e.system}:{e.code}"
        for e in read({"events": [{"file": frame, "subject": "id", "kind": kind, "system": system, "code": "code"}]})[0]
    ]


def test_spellings_of_one_code_meet_and_different_codes_stay_apart():
    assert set(codes(["V76.2", "v762", " V762 "])) == {"icd9cm:V762"}
    assert codes(["0389", "389"]) == ["icd9cm:0389", "icd9cm:389"]
    assert codes(["00.29"], "icd9proc", "procedure") != codes(["002.9"])


def test_lost_zeros_are_repaired_only_where_one_reading_is_left():
    assert codes(["38", "8.45", "250.01", "428"]) == ["icd9cm:038", "icd9cm:00845", "icd9cm:25001", "icd9cm:428"]
    for column in (["38", "25001", "4280"], [389, 845, 340, 4280, 4019, 25000, 5849, 2724]):
        with pytest.raises(pw.PhenoweaveError, match="lost their leading zeros"):
            codes(column)


@pytest.mark.parametrize("system", ["icd", "icd9cm", "icd10cm", None])
def test_both_revisions_in_one_column_or_cell(system):
    found = codes(["518.81, J96.00", "E980.2", "E87.2", "E850"], system)
    assert found == ["icd10cm:J9600", "icd9cm:51881", "icd9cm:E9802", "icd10cm:E872", "icd10cm:E850"]


def test_a_code_of_either_revision_is_kept_as_unclear():
    assert codes(["E8801", "4019", "I10"], "icd")[0] == "icd:E8801"


def test_the_revisions_meet_in_the_hierarchy():
    shared = set(hierarchy.ancestors("icd9cm:4280")) & set(hierarchy.ancestors("icd10cm:I509"))
    assert shared >= {"icd9cm:428", "ccs:108", "chapter:Circulatory"}
    assert hierarchy.description("icd10cm:I509") == "Heart failure, unspecified (I50.9)"


def test_an_unknown_code_is_counted_and_counts_as_its_ancestor():
    episodes, events = stays()
    events.loc[len(events)] = [episodes.id[0], "I50.7"]
    found = prepared(stay_study(episodes, events))
    assert found.quality["codes"][0]["unknown"] == 1
    matrix = found.views.matrices["diagnoses"]
    assert "icd10cm:I50" in matrix.column_ids[matrix.values[[0]].indices]


def test_groupings_join_on_system_and_fall_back_to_parents(tmp_path):
    write(
        tmp_path,
        phecodes="""
            phecode,ICD,flag,phecode_string,phecode_category
            512.8,R05,10,Cough,respiratory
            270.3,E85.0,10,Amyloidosis,endocrine
            965,E850,9,Poisoning,injuries""",
        classes="drug,class\nAlbuterol,bronchodilator",
    )
    with engines.opened() as engine:
        phecodes, classes = (
            groupings.read_grouping(tmp_path / f"{name}.csv", engine) for name in ("phecodes", "classes")
        )
    assert [phecodes["group"](code, None) for code in ("icd10cm:R053", "icd10cm:E850", "icd9cm:E850")] == [
        {"Cough"},
        {"Amyloidosis"},
        {"Poisoning"},
    ]
    assert phecodes["category"]("icd10cm:R053", None) == {"Respiratory"}
    assert classes["category"](":albuterol 90 mcg", None) == {"bronchodilator"}
