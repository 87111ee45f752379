"""What MIMIC-III and MIMIC-IV share."""

from typing import Any

from phenoweave.readers.catalog import Catalog
from phenoweave.readers.plan import Lookup, Mapped
from phenoweave.spec import Episodes, Events

LINKS = {"subject": "subject_id", "episode": "hadm_id"}
BILLED = LINKS | {"billing": True, "rank": "seq_num"}
CARRIER = {"a carrier fluid": "{drug_type} = 'BASE'"}
RESULT = "COALESCE({valuenum}, {value})"
_FLUID = "CASE WHEN LOWER({fluid}) <> 'blood' THEN {fluid} END"


def timed(name: str) -> str:
    """A template for a column's time or, without one, its date alone."""
    return f"COALESCE({{{name}time}}, SUBSTR({{{name}date}}, 1, 10))"


def admissions(catalog: Catalog, attributes: list[str], **steps: Any) -> Mapped[Episodes]:
    columns = {"start": "admittime", "end": "dischtime", "type": "admission_type", "died": "hospital_expire_flag"}
    attributes = ["admission_type", "admission_location", "insurance", "marital_status", *attributes]
    spec = catalog.need(Episodes, "admissions", id="hadm_id", subject="subject_id", attributes=attributes, **columns)
    return Mapped(spec, optional=tuple(attributes), **steps)


def death(catalog: Catalog) -> tuple[Lookup, str]:
    """`dod` is only a date, so a time of death in hospital comes first."""
    lookup = Lookup(catalog.source("admissions"), "{subject_id}", "{subject_id}", {"died_at": "{deathtime}"})
    return lookup, "COALESCE({died_at}, SUBSTR({dod}, 1, 10))"


def results(catalog: Catalog, table: str, items: str, dropped: dict[str, str] | None = None) -> list[Mapped[Events]]:
    columns = {"kind": "measurement", "system": "mimic", "code": "itemid", "name": "test", "value": "result"}
    return catalog.events(
        table,
        LINKS | columns | {"unit": "valueuom", "time": "charttime", "known": "storetime"},
        lookups=[
            Lookup(catalog.source(items), "{itemid}", "{itemid}", {"test": f"CONCAT_WS(' in ', {{label}}, {_FLUID})"})
        ],
        derived={"result": RESULT},
        dropped=dropped or {},
        optional=("storetime", "hadm_id", "valueuom"),
    )


def shared_events(catalog: Catalog) -> list[Mapped[Events]]:
    errors = {"marked as an error": "{error} = '1'"}
    drg = {"kind": "billing_group", "code": "drg_code", "system": {"column": "drg_type"}, "name": "description"}
    return [
        *results(catalog, "labevents", "d_labitems"),
        *results(catalog, "chartevents", "d_items", errors),
        *catalog.events("drgcodes", LINKS | drg | {"billing": True}, optional=("description",)),
        *catalog.events("services", LINKS | {"kind": "service", "code": "curr_service", "time": "transfertime"}),
    ]
