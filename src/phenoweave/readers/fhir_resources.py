"""FHIR R4 resources to flat rows. References stay as they are written; the layout resolves them."""

import base64
import html
import io
import json
import re
from collections.abc import Iterator
from email.message import Message
from pathlib import Path
from typing import Any

import pyarrow as pa

from phenoweave.codes.systems import ICD, system_named
from phenoweave.errors import PhenoweaveError
from phenoweave.tables.delimited import COMPRESSIONS

Resource = dict[str, Any]
Row = dict[str, Any]

# The kind of event, and the elements that hold its code, its clinical time and the time at which it was recorded.
CLINICAL = {
    "Condition": ("diagnosis", "code", "onset", "recordedDate"),
    "Procedure": ("procedure", "code", "performed", ""),
    "MedicationRequest": ("medication", "medicationCodeableConcept", "", "authoredOn"),
    "MedicationStatement": ("medication", "medicationCodeableConcept", "effective", "dateAsserted"),
    "MedicationAdministration": ("medication", "medicationCodeableConcept", "effective", ""),
    "Immunization": ("immunization", "vaccineCode", "occurrence", "recorded"),
    "AllergyIntolerance": ("allergy", "code", "", "recordedDate"),
    "Observation": ("measurement", "code", "effective", "issued"),
    "DiagnosticReport": ("note", "", "effective", "issued"),
    "DocumentReference": ("note", "", "", "date"),
}
_VOID = {"entered-in-error", "cancelled", "not-done", "not-taken", "draft", "planned", "intended", "preparation"}
_VOID |= {"refuted", "proposal", "plan", "option", "provisional", "differential", "unconfirmed"}
_PREFERRED = (*ICD, "snomed", "loinc", "rxnorm")


def resources_in(path: Path, lines: bool) -> Iterator[tuple[Resource, str | None]]:
    """Each resource of an NDJSON or JSON file, with its `fullUrl` if it is in a bundle."""
    stream = pa.input_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))
    number = 0
    try:
        with io.TextIOWrapper(stream, "utf-8-sig") as file:
            for number, text in enumerate(file if lines else [file.read()], 1):  # noqa: B007
                if text.strip():
                    yield from _unbundled(json.loads(text, parse_float=str), None)
    except (ValueError, RecursionError, OSError) as error:
        where = f", line {number}" if lines else ""
        raise PhenoweaveError(f"{path.name}{where} is not UTF-8 JSON ({error}). Export it again.") from None


def _unbundled(resource: Any, url: str | None) -> Iterator[tuple[Resource, str | None]]:
    if isinstance(resource, dict) and resource.get("resourceType") == "Bundle":
        for entry in resource.get("entry", []):
            yield from _unbundled(entry.get("resource"), entry.get("fullUrl"))
    elif isinstance(resource, dict) and "resourceType" in resource:
        yield resource, url


def key(reference: str | None) -> str | None:
    """One spelling for a relative, absolute, versioned or conditional reference."""
    if not reference or reference.startswith("urn:"):
        return reference
    if "?" in reference:
        return reference[reference.rfind("/", 0, reference.index("?")) + 1 :]
    return "/".join(reference.split("/_history/")[0].split("/")[-2:])


def keys(resource: Resource, url: str | None) -> set[str]:
    """Every way in which others can refer to a resource."""
    kind = resource["resourceType"]
    found = {key(url), f"{kind}/{resource['id']}" if "id" in resource else None}
    found |= {f"{kind}?identifier={i.get('system', '')}|{i.get('value')}" for i in resource.get("identifier", [])}
    return {name for name in found if name}


def target(element: Any, kind: str) -> str | None:
    element = (element[0] if isinstance(element, list) and element else element) or {}
    if "reference" not in element and (i := element.get("identifier")):
        return f"{kind}?identifier={i.get('system', '')}|{i.get('value')}"
    return key(element.get("reference"))


def coded(concept: Any) -> Row:
    """Several codings are one event: ICD leads, and the others are its aliases."""
    concept = concept or {}
    codings = [c | {"system": system_named(c.get("system"))} for c in concept.get("coding", []) if c.get("code")]
    codings.sort(key=lambda c: (*_PREFERRED, c["system"]).index(c["system"]))
    if not codings:
        return {"code": concept.get("text")}
    first, *others = codings
    aliases = " ".join(f"{other['system']}:{other['code']}".replace(" ", "") for other in others)
    return {
        "system": first["system"],
        "code": first["code"],
        "name": first.get("display") or concept.get("text"),
        "aliases": aliases,
    }


def _result(part: Resource) -> Row:
    quantity, level = part.get("valueQuantity", {}), coded(part.get("valueCodeableConcept"))
    values = (quantity.get("value"), part.get("valueInteger"), part.get("valueBoolean"), part.get("valueString"))
    value = next((v for v in values if v is not None), level.get("name") or level["code"])
    return {"value": value, "unit": quantity.get("code") or quantity.get("unit")}


def _text(attachment: Resource) -> str | None:
    header = Message()
    header["content-type"] = attachment.get("contentType", "text/plain")
    if "data" not in attachment or header.get_content_maintype() != "text":
        return None
    text = base64.b64decode(attachment["data"]).decode(header.get_content_charset() or "utf-8", "replace")
    return html.unescape(re.sub(r"<[^<>]*>", " ", text)) if header.get_content_subtype() == "html" else text


def event_rows(resource: Resource) -> list[Row]:
    kind, element, clinical, recorded = CLINICAL[resource["resourceType"]]
    period = resource.get(f"{clinical}Period", {})
    moment = resource.get(f"{clinical}DateTime") or resource.get(f"{clinical}Instant") or period.get("start")
    states = {resource.get(name) for name in ("status", "docStatus", "intent")}
    states |= {coding.get("code") for coding in resource.get("verificationStatus", {}).get("coding", [])}
    row = {
        "subject": target(resource.get("subject") or resource.get("patient"), "Patient"),
        "episode": target(
            resource.get("encounter") or resource.get("context", {}).get("encounter") or resource.get("context"),
            "Encounter",
        ),
        "time": moment,
        "known": resource.get(recorded) or period.get("end"),
        "void": 1 if states & _VOID or resource.get("doNotPerform") else None,
    }
    if kind == "note":
        attachments = resource.get("presentedForm") or [
            part.get("attachment", {}) for part in resource.get("content", [])
        ]
        return [row | {"text": _text(attachment)} for attachment in attachments or [{}]]
    if kind == "measurement":
        valued = any(name.startswith("value") for name in resource) or not resource.get("component")
        return [
            row | coded(part.get("code")) | _result(part)
            for part in [resource] * valued + resource.get("component", [])
        ]
    drug = resource.get("medicationReference", {})
    contained = {f"#{part.get('id')}": part.get("code") for part in resource.get("contained", [])}
    concept = resource.get(element) or contained.get(drug.get("reference")) or {"text": drug.get("display")}
    return [row | coded(concept) | {"drug": key(drug.get("reference"))}]


def patient_row(resource: Resource) -> Row:
    races = [e for e in resource.get("extension", []) if e.get("url", "").endswith("us-core-race")]
    race = next(
        (part.get("valueString") for e in races for part in e.get("extension", []) if part.get("url") == "text"), None
    )
    return {
        "birth": resource.get("birthDate"),
        "death": resource.get("deceasedDateTime"),
        "sex": resource.get("gender"),
        "race": race,
    }


def encounter_row(resource: Resource) -> Row:
    period = resource.get("period", {})
    outcome = resource.get("hospitalization", {}).get("dischargeDisposition", {}).get("coding", [])
    return {
        "subject": target(resource.get("subject"), "Patient"),
        "start": period.get("start"),
        "end": period.get("end"),
        "visit_type": resource.get("class", {}).get("code"),
        "died": 1 if any(coding.get("code") == "exp" for coding in outcome) else None,
        "void": 1 if resource.get("status") in _VOID else None,
    }
