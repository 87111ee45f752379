"""The eICU Collaborative Research Database. An episode is a unit stay, and its clock starts at zero."""

from typing import Any

from phenoweave.engines import Engine
from phenoweave.readers.catalog import Catalog
from phenoweave.readers.plan import Mapped, Plan
from phenoweave.spec import Episodes, Events

_ATTRIBUTES = ["gender", "age", "ethnicity", "unittype", "unitadmitsource", "admissionheight", "admissionweight"]
_VITALS = {
    "vitalperiodic": ["temperature", "sao2", "heartrate", "respiration", "systemicsystolic", "systemicmean"],
    "vitalaperiodic": ["noninvasivesystolic", "noninvasivediastolic", "noninvasivemean"],
}
_FIRST_DAY = (
    "intubated vent dialysis eyes motor verbal urine wbc temperature respiratoryrate sodium heartrate meanbp ph "
    "hematocrit creatinine albumin pao2 pco2 bun glucose bilirubin fio2"
)
_UNSURE = "regexp_extract(LOWER({diagnosisstring}), 'r/o|rule out|suspected', 0) <> ''"


def plan(catalog: Catalog, engine: Engine) -> Plan:
    def table(name: str, kind: str, columns: dict[str, Any], **steps: Any) -> list[Mapped[Events]]:
        return catalog.events(name, {"episode": "patientunitstayid", "kind": kind} | columns, minutes=True, **steps)

    stays = catalog.need(
        Episodes,
        "patient",
        id="patientunitstayid",
        subject="uniquepid",
        start="zero",
        end="unitdischargeoffset",
        type="unitstaytype",
        died="expired",
        attributes=_ATTRIBUTES,
    )
    derived = {"zero": "0", "expired": "CAST(LOWER({unitdischargestatus}) = 'expired' AS INT)"}
    events = [
        *table(
            "diagnosis",
            "diagnosis",
            {"time": "diagnosisoffset", "code": "coded", "system": {"column": "coding"}, "rank": "place"},
            derived={
                "coded": "COALESCE({icd9code}, {diagnosisstring})",
                "coding": "CASE WHEN {icd9code} IS NOT NULL THEN 'icd' END",
                "place": "CASE WHEN {diagnosispriority} = 'Primary' THEN 1 END",
            },
            dropped={"only suspected": _UNSURE},
        ),
        *table(
            "admissiondx",
            "admission_diagnosis",
            {"time": "admitdxenteredoffset", "code": "admitdxpath"},
            dropped={"a form's answer": "{admitdxname} IN ('Yes', 'No')"},
        ),
        *table(
            "pasthistory",
            "past_history",
            {"time": "pasthistoryoffset", "known": "pasthistoryenteredoffset", "code": "path"},
            derived={"path": "REPLACE(REPLACE({pasthistorypath}, 'notes/Progress Notes/Past History/', ''), '/', '|')"},
            dropped={"a form's answer": "{pasthistorypath} LIKE '%Obtain Options%'"},
        ),
        *table("treatment", "procedure", {"time": "treatmentoffset", "code": "treatmentstring"}),
        *table(
            "medication",
            "medication",
            {"time": "drugstartoffset", "known": "drugorderoffset", "code": "drug"},
            derived={"drug": "COALESCE({drugname}, 'HICL-' || {drughiclseqno})"},
            dropped={"a cancelled order": "{drugordercancelled} = 'Yes'"},
        ),
        *table("infusiondrug", "medication", {"time": "infusionoffset", "code": "drugname"}),
        *table(
            "lab",
            "measurement",
            {"time": "labresultoffset", "known": "labresultrevisedoffset", "code": "labname", "value": "result"}
            | {"unit": "labmeasurenamesystem"},
            derived={"result": "COALESCE({labresult}, {labresulttext})"},
        ),
        *table(
            "apacheapsvar",
            "measurement",
            {"time": "first_day", "values": [f"worst {name}" for name in _FIRST_DAY.split()]},
            derived={"first_day": "1440"}
            | {f"worst {name}": f"NULLIF(TRY_CAST({{{name}}} AS DOUBLE), -1)" for name in _FIRST_DAY.split()},
        ),
        *table("note", "note", {"time": "noteoffset", "known": "noteenteredoffset", "text": "notetext"}),
    ]
    for name, columns in _VITALS.items():
        events += table(name, "measurement", {"time": "observationoffset", "values": columns})
    return Plan(None, Mapped(stays, derived=derived, minutes=True, optional=tuple(_ATTRIBUTES)), events, "relative")
