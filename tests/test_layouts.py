"""Each known layout, on made-up rows that hold its traps."""

import base64
import json

import meds
import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import cohort_of, left_out, prepared, read, same_views, study_in, write

import phenoweave as pw
from phenoweave.readers.recognising import recognise
from phenoweave.study.exporting import export_meds
from phenoweave.study.starting import write_study

ADMISSIONS = """
    subject_id,hadm_id,admittime,dischtime,deathtime,admission_type,hospital_expire_flag
    1,10,2180-01-01 08:00:00,2180-01-05 12:00:00,2180-01-05 12:00:00,URGENT,1"""


def layout(folder, name):
    assert recognise(folder) == name
    events, records = read({"format": name, "path": folder})
    return {event.code: event for event in events}, records


def ages(folder, name):
    found = prepared(pw.Study(data={"format": name, "path": folder}))
    return found.attributes["age"].number.tolist()


def test_mimic_iv(tmp_path):
    write(
        tmp_path,
        patients="subject_id,gender,anchor_age,anchor_year,dod\n1,F,60,2175,2180-01-05",
        admissions=ADMISSIONS,
        diagnoses_icd="subject_id,hadm_id,seq_num,icd_code,icd_version\n1,10,1,0389,9\n1,10,2,I10,10",
        procedures_icd="subject_id,hadm_id,seq_num,chartdate,icd_code,icd_version\n1,10,1,2180-01-01,0029,9",
        prescriptions="subject_id,hadm_id,starttime,drug_type,drug\n1,10,2180-01-01 09:00:00,BASE,Saline\n1,10,2180-01-01 09:00:00,MAIN,Heparin",
        labevents="subject_id,hadm_id,itemid,charttime,storetime,value,valuenum,valueuom\n1,,5,2180-01-01 09:00:00,2180-01-01 10:05:00,<0.01,,ng/mL",
        d_labitems="itemid,label,fluid\n5,Troponin,Blood",
        omr="subject_id,chartdate,result_name,result_value\n1,2179-01-01,Blood Pressure,120/80",
        discharge="subject_id,hadm_id,charttime,storetime,text\n1,10,2180-01-05 00:00:00,2180-01-06 09:00:00,Summary",
    )
    events, records = layout(tmp_path, "mimic-iv")
    assert [(events[code].system, events[code].known) for code in ("0389", "I10", "0029")] == [
        (system, "2180-01-05 12:00:00") for system in ("icd9cm", "icd10cm", "icd9proc")
    ]
    assert (events["5"].known, events["5"].amount, records.terms.name("mimic:5")) == (
        "2180-01-01 10:05:00",
        0.01,
        "Troponin",
    )
    assert [events[f"blood pressure {part}"].amount for part in ("systolic", "diastolic")] == [120, 80]
    assert left_out(records) == {"a carrier fluid": 1}
    assert records.notes == [("2180-01-06 09:00:00", "Summary")]
    assert ages(tmp_path, "mimic-iv") == [65]
    with pytest.raises(pw.PhenoweaveError, match="shifted"):
        cohort_of(pw.Study(data={"format": "mimic-iv", "path": tmp_path}, split={"by": "time"}))


def test_mimic_iii(tmp_path):
    write(
        tmp_path,
        PATIENTS="SUBJECT_ID,GENDER,DOB,DOD\n1,F,1880-01-01 00:00:00,",
        ADMISSIONS=ADMISSIONS.upper(),
        PRESCRIPTIONS="SUBJECT_ID,HADM_ID,STARTDATE,DRUG_TYPE,DRUG\n1,10,2180-01-02 00:00:00,MAIN,Heparin",
        NOTEEVENTS="""
            SUBJECT_ID,HADM_ID,CHARTDATE,CHARTTIME,STORETIME,CATEGORY,ISERROR,TEXT
            1,10,2180-01-02,,,Discharge summary,,Summary
            1,10,2180-01-02,,,ECG,,Tracing
            1,10,2180-01-02,2180-01-02 01:00:00,2180-01-02 03:00:00,Nursing,1,Wrong""",
    )
    events, records = layout(tmp_path, "mimic-iii")
    assert events["heparin"].known == "2180-01-02 end"
    assert records.notes == [("2180-01-02 end", "Tracing"), ("2180-01-05 12:00:00", "Summary")]
    assert ages(tmp_path, "mimic-iii") == [90]


def test_eicu(tmp_path):
    write(
        tmp_path,
        patient="patientunitstayid,uniquepid,age,unitstaytype,unitdischargeoffset,unitdischargestatus\n1,a,> 89,admit,3000,Expired\n2,a,70,admit,3000,Alive",
        diagnosis='patientunitstayid,diagnosisoffset,diagnosisstring,icd9code\n1,60,lung|failure,"518.81, J96.00"\n1,60,heart|r/o infarct,410.90',
        lab="patientunitstayid,labresultoffset,labresultrevisedoffset,labname,labresult,labresulttext,labmeasurenamesystem\n1,-60,120,BUN,,<5,mg/dL",
        medication="patientunitstayid,drugorderoffset,drugstartoffset,drugordercancelled,drugname,drughiclseqno\n1,90,30,No,,77\n1,5,5,Yes,Aspirin,1",
    )
    events, records = layout(tmp_path, "eicu")
    assert {code: event.known[-8:] for code, event in events.items()} == {
        "51881": "01:00:00",
        "J9600": "01:00:00",
        "bun": "02:00:00",
        "hicl-77": "01:30:00",
    }
    assert left_out(records) == {"only suspected": 1, "a cancelled order": 1}
    found = prepared(
        pw.Study(
            data={"format": "eicu", "path": tmp_path},
            predict={"label": {"outcome": "death"}, "at": "24h"},
            split={"test": 0, "validation": 0},
        )
    )
    assert (found.labels[0].to_pylist(), found.attributes["age"].number.tolist()) == (["1", "0"], [90, 70])


@pytest.fixture
def omop(tmp_path):
    write(
        tmp_path,
        person="person_id,gender_concept_id,year_of_birth\n-9223372036854775807,8532,1950\n6.0,8507.0,1960.0",
        visit_occurrence="visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date\n1.0,6.0,9201.0,2020-01-01,2020-01-09",
        condition_occurrence="""
            person_id,condition_concept_id,condition_start_date,condition_start_datetime,condition_type_concept_id,visit_occurrence_id,condition_source_value,condition_source_concept_id
            6.0,11.0,2020-01-01,2020-01-01 08:00:00,32821,1.0,,12
            -9223372036854775807,11,2020-02-01,2020-02-01 00:00:00,1,0,,0
            6,0,2020-03-01,,1,,  local thing ,0""",
        concept_ancestor="ancestor_concept_id,descendant_concept_id\n10,11",
        cohort="cohort_definition_id,subject_id,cohort_start_date,cohort_end_date\n1,6,2020-01-01,2020-02-01\n1,6,2021-01-01,2021-02-01\n2,6,2019-01-01,2019-01-02",
    )
    concepts = [
        "concept_id\tconcept_name\tvocabulary_id\tconcept_code",
        '10\t"Heart" disease\tSNOMED\t100',
        '11\t"Failure\tSNOMED\t110',
        "12\tHF\tICD10CM\tI50.9",
    ]
    (tmp_path / "CONCEPT.csv").write_text("\n".join(concepts))
    return tmp_path


def test_omop(omop):
    events, _ = layout(omop, "omop")
    assert {code: (e.subject, e.system, e.known) for code, e in events.items()} == {
        "I509": ("6", "icd10cm", "2020-01-09 end"),
        "110": ("-9223372036854775807", "snomed", "2020-02-01 end"),
        "local thing": ("6", "", "2020-03-01 end"),
    }
    heart = {"heart": {"system": "snomed", "codes": ["100"], "descendants": True}}
    study = pw.Study(
        data={"format": "omop", "path": omop},
        concepts=heart,
        cohort={"groups": {"g": {"concept": "heart"}}, "window": "1d"},
    )
    assert len(cohort_of(study)[0]) == 2


def test_an_atlas_cohort(omop):
    source = {"format": "omop", "file": omop / "cohort.csv", "definitions": {"target": 1}}
    cohort, _ = cohort_of(pw.Study(data={"format": "omop", "path": omop}, cohort={"source": source}))
    assert cohort.start.astype(str).to_dict() == {"6#1": "2020-01-01", "6#2": "2021-01-01"}
    assert set(cohort.group) == {"target"}


def concept(*codings):
    return {"coding": [{"system": system, "code": code} for system, code in codings]}


RESOURCES = [
    {"resourceType": "Patient", "id": "p", "birthDate": "1950", "identifier": [{"system": "mrn", "value": "9"}]},
    {
        "resourceType": "Medication",
        "id": "m",
        "code": concept(("http://www.nlm.nih.gov/research/umls/rxnorm", "29046")),
    },
    {
        "resourceType": "Condition",
        "subject": {"reference": "https://h/fhir/Patient/p/_history/2"},
        "onsetDateTime": "2019",
        "recordedDate": "2020-03",
    }
    | {"code": concept(("http://snomed.info/sct", "49727002"), ("http://hl7.org/fhir/sid/icd-10-cm", "R05.3"))},
    {
        "resourceType": "Condition",
        "subject": {"reference": "Patient/p"},
        "code": {"text": "gout"},
        "verificationStatus": concept(("", "refuted")),
    },
    {"resourceType": "MedicationRequest", "status": "stopped", "subject": {"reference": "Patient?identifier=mrn|9"}}
    | {"authoredOn": "2020-01-01T10:00:00-05:00", "medicationReference": {"reference": "Medication/m"}},
    {
        "resourceType": "Observation",
        "subject": {"reference": "Patient/p"},
        "effectiveDateTime": "2020-01-01T10:00:00-05:00",
        "issued": "2020-01-01T17:00:00Z",
    }
    | {
        "component": [
            {"code": concept(("http://loinc.org", "8480-6")), "valueQuantity": {"value": 120.5, "comparator": ">"}}
        ]
    },
    {
        "resourceType": "DocumentReference",
        "status": "superseded",
        "subject": {"reference": "Patient/p"},
        "date": "2020-01-02",
    }
    | {
        "content": [
            {
                "attachment": {
                    "contentType": "text/plain; charset=iso-8859-1",
                    "data": base64.b64encode("café".encode("latin-1")).decode(),
                }
            }
        ]
    },
]


@pytest.mark.parametrize("bundled", [False, True])
def test_fhir(tmp_path, bundled):
    if bundled:
        bundle = {
            "resourceType": "Bundle",
            "entry": [{"fullUrl": f"urn:uuid:{i}", "resource": r} for i, r in enumerate(RESOURCES)],
        }
        (tmp_path / "bundle.json").write_text(json.dumps(bundle).replace('"Patient/p"', '"urn:uuid:0"'))
    else:
        for i, resource in enumerate(RESOURCES):
            (tmp_path / f"{resource['resourceType']}.{i}.ndjson").write_text(json.dumps(resource) + "\n")
    events, records = layout(tmp_path, "fhir")
    assert {code: (e.subject, e.known, e.amount) for code, e in events.items()} == {
        "R053": ("p", "2020-03-31 end", None),
        "29046": ("p", "2020-01-01 10:00:00", None),
        "8480-6": ("p", "2020-01-01 12:00:00", 120.5),
    }
    assert (records.notes[0][1], sum(left_out(records).values())) == ("café", 1)


def test_meds_from_elsewhere_with_an_aces_label_file(tmp_path):
    (tmp_path / "data").mkdir()
    times = pd.to_datetime(["1950-01-01", None, "2020-01-01", "2020-01-02", "2020-01-02"])
    codes = ["MEDS_BIRTH", "SEX//F", "DIAGNOSIS//ICD//10//R05.3", "ICD9CM/786.2", "LAB//5//mg"]
    pd.DataFrame({"subject_id": 1, "time": times, "code": codes, "numeric_value": [None] * 4 + [2.0]}).to_parquet(
        tmp_path / "data/0.parquet"
    )
    events, _ = layout(tmp_path, "meds")
    assert [(events[code].kind, events[code].system) for code in ("R053", "7862")] == [
        ("diagnosis", "icd10cm"),
        ("diagnosis", "icd9cm"),
    ]
    pd.DataFrame({"subject_id": [1], "prediction_time": times[2:3], "boolean_value": [True]}).to_parquet(
        tmp_path / "labels.pq"
    )
    sections = {
        "cohort": {"source": {"format": "meds", "file": tmp_path / "labels.pq"}},
        "split": {"test": 0, "validation": 0},
    }
    found = prepared(
        pw.Study(data={"format": "meds", "path": tmp_path}, predict={"label": {"column": "boolean_value"}}, **sections)
    )
    assert (found.labels[0].to_pylist(), found.quality["events"]["usable"]) == (["true"], 2)


def test_our_meds_export_is_valid_and_gives_the_same_cohort_and_views(world, tmp_path):
    study = pw.Study.read(world / "mortality.yaml")
    export_meds(study, tmp_path / "meds", "duckdb")
    data = pq.read_table(tmp_path / "meds/data/0.parquet")
    meds.DataSchema.validate(data)
    meds.CodeMetadataSchema.validate(codes := pq.read_table(tmp_path / "meds/metadata/codes.parquet"))
    meds.DatasetMetadataSchema.validate(json.loads((tmp_path / "meds/metadata/dataset.json").read_text()))
    assert set(data["code"].to_pylist()) <= set(codes["code"].to_pylist())
    assert (
        data.select(["subject_id", "time"]).to_pandas().set_index(["subject_id", "time"]).index.is_monotonic_increasing
    )
    native, exported = (
        prepared(study),
        prepared(pw.Study(**study.settings() | {"data": {"format": "meds", "path": tmp_path / "meds"}})),
    )
    assert native.rows.equals(exported.rows)
    same_views(native.views, exported.views)


def test_a_missing_table_of_a_layout_is_named(tmp_path):
    write(tmp_path, admissions=ADMISSIONS)
    with pytest.raises(pw.PhenoweaveError, match="no 'patients' table"):
        read(study_in(tmp_path, "data: {format: mimic-iv, path: .}").data)


def test_init_maps_own_tables(world, tmp_path):
    write_study(world, tmp_path / "study.yaml")
    data = pw.Study.read(tmp_path / "study.yaml").data
    assert (data.subjects.birth, data.subjects.death, data.episodes.start, data.episodes.end) == (
        "birth",
        "death",
        "start",
        "end",
    )
    assert {(e.kind, e.system, e.time) for e in data.events} == {
        (kind, "icd10cm" if kind == "diagnosis" else None, "time")
        for kind in ("diagnosis", "medication", "measurement", "note")
    }
    assert read(data)[0] == read(pw.Study.read(world / "study.yaml").data)[0]
    with pytest.raises(pw.PhenoweaveError, match="already exists"):
        write_study(world, tmp_path / "study.yaml")


def test_init_reads_one_wide_file_and_keeps_outcomes_out(tmp_path):
    write(
        tmp_path,
        wide="id,age,discharge_status,dx1,dx2,pc1\n1,50,dead,4280,0389,9904\n2,60,home,486,,3893\n3,70,home,4019,25000,",
    )
    write_study(tmp_path / "wide.csv", tmp_path / "study.yaml", label="discharge_status")
    study = pw.Study.read(tmp_path / "study.yaml")
    assert (study.data.episodes.attributes, study.predict.label.column) == (["age"], ["discharge_status"])
    assert {(e.system, tuple(e.code)) for e in study.data.events} == {
        ("icd9cm", ("dx1", "dx2")),
        ("icd9proc", ("pc1",)),
    }
