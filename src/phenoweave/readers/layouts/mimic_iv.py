"""MIMIC-IV: the hosp, icu and note modules."""

from phenoweave.clock import YEAR
from phenoweave.engines import Engine
from phenoweave.readers.catalog import Catalog
from phenoweave.readers.layouts import mimic
from phenoweave.readers.layouts.mimic import BILLED, LINKS, timed
from phenoweave.readers.plan import Mapped, Plan
from phenoweave.spec import Subjects

_BORN = "CAST(TRY_CAST({anchor_year} AS DOUBLE) - TRY_CAST({anchor_age} AS DOUBLE) AS INT)"
_PRESSURE = "{result_name} LIKE 'Blood Pressure%'"


def plan(catalog: Catalog, engine: Engine) -> Plan:
    lookup, death = mimic.death(catalog)
    patients = catalog.need(Subjects, "patients", id="subject_id", birth="born", death="died", attributes=["gender"])
    coded = BILLED | {"code": "icd_code", "system": {"column": "icd_version"}}
    note = LINKS | {"kind": "note", "text": "text", "time": "charttime", "known": "storetime"}
    clinic = {"subject": "subject_id", "kind": "measurement", "time": "day", "code": "test", "value": "result"}
    events = [
        *catalog.events("diagnoses_icd", coded | {"kind": "diagnosis"}),
        *catalog.events("procedures_icd", coded | {"kind": "procedure"}),
        *catalog.events(
            "prescriptions", LINKS | {"kind": "medication", "code": "drug", "time": "starttime"}, dropped=mimic.CARRIER
        ),
        *catalog.events(
            "emar",
            LINKS | {"kind": "administration", "code": "medication", "time": "charttime", "known": "storetime"},
            dropped={"not given": "regexp_extract(LOWER({event_txt}), '^not |hold|held|stopped|removed', 0) <> ''"},
        ),
        *catalog.events(
            "microbiologyevents",
            LINKS | {"kind": "microbiology", "code": "finding", "time": "taken", "known": "reported"},
            derived={
                "finding": "CONCAT_WS('|', {spec_type_desc}, {org_name})",
                "taken": timed("chart"),
                "reported": timed("store"),
            },
            billing="{reported} IS NULL",
        ),
        *catalog.events("discharge", note | {"billing": True}),
        *catalog.events("radiology", note),
        *mimic.shared_events(catalog),
    ]
    for part, (label, dropped) in enumerate(
        [("systolic", {}), ("diastolic", {"no second number (the first is read above)": f"NOT {_PRESSURE}"})], 1
    ):
        derived = {
            "day": "SUBSTR({chartdate}, 1, 10)",
            "test": f"CONCAT_WS(' ', {{result_name}}, CASE WHEN {_PRESSURE} THEN '{label}' END)",
            "result": f"regexp_extract({{result_value}}, '^([^/]*)/?(.*)$', {part})",
        }
        events += catalog.events("omr", clinic, derived=derived, dropped=dropped)
    subjects = Mapped(patients, [lookup], {"born": _BORN, "died": death})
    return Plan(subjects, mimic.admissions(catalog, ["language", "race"]), events, "shifted", YEAR)
