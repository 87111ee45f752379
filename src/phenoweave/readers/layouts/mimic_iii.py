"""MIMIC-III."""

from phenoweave.clock import DAY
from phenoweave.engines import Engine
from phenoweave.readers.catalog import Catalog
from phenoweave.readers.layouts import mimic
from phenoweave.readers.layouts.mimic import BILLED, LINKS, timed
from phenoweave.readers.plan import Mapped, Plan
from phenoweave.spec import Subjects


def plan(catalog: Catalog, engine: Engine) -> Plan:
    lookup, death = mimic.death(catalog)
    patients = catalog.need(Subjects, "patients", id="subject_id", birth="dob", death="died", attributes=["gender"])
    coded = BILLED | {"code": "icd9_code", "system": "icd9cm"}
    events = [
        *catalog.events("diagnoses_icd", coded | {"kind": "diagnosis"}),
        *catalog.events("procedures_icd", coded | {"kind": "procedure"}),
        *catalog.events(
            "prescriptions",
            LINKS | {"kind": "medication", "code": "drug", "time": "day"},
            derived={"day": "SUBSTR({startdate}, 1, 10)"},
            dropped=mimic.CARRIER,
        ),
        # A culture's result has no time of its own here and takes days, so it is held until discharge.
        *catalog.events(
            "microbiologyevents",
            LINKS | {"kind": "microbiology", "code": "finding", "billing": True},
            derived={"finding": "CONCAT_WS('|', {spec_type_desc}, {org_name})"},
        ),
        *catalog.events(
            "noteevents",
            LINKS | {"kind": "note", "text": "text", "time": "written", "known": "storetime"},
            derived={"written": timed("chart")},
            dropped={"marked as an error": "{iserror} IN ('1', '1.0')"},
            billing="COALESCE(LOWER({category}) = 'discharge summary', FALSE)",
            optional=("storetime",),
        ),
        *mimic.shared_events(catalog),
    ]
    subjects = Mapped(patients, [lookup], {"died": death})
    return Plan(subjects, mimic.admissions(catalog, ["ethnicity"]), events, "shifted", 90 * DAY)
