"""What was read, what was left out and why, and how many codes the dictionaries know. Counts here are not yet gated."""

from collections import Counter
from typing import Any

from phenoweave.codes import dictionaries
from phenoweave.codes.systems import ICD, MIXED
from phenoweave.cohort import Cohort
from phenoweave.stats import SMALLEST
from phenoweave.views.scene import Scene


def _codes(cohort: Cohort) -> list[dict[str, Any]]:
    records = cohort.records
    events = dict(records.engine.rows("SELECT term, COUNT(*) FROM events GROUP BY 1"))
    groups: dict[tuple[str, str], Counter[str]] = {}
    for term, key in records.terms.keys.items():
        groups.setdefault((term.kind, term.system), Counter())[term.code] += events.get(key, 0)
    found: dict[tuple[str, str], Counter[str]] = {}
    for (kind, system), codes in sorted(groups.items()):
        # A system's name can come from the data, so a rare one is not repeated.
        name = {"": "names", MIXED: "ICD-9 or ICD-10, unclear which"}.get(
            system, system if system in ICD or codes.total() >= SMALLEST else "other"
        )
        unknown = (
            sum(n for code, n in codes.items() if not dictionaries.is_listed(system, code)) if system in ICD else 0
        )
        found.setdefault((kind, name), Counter()).update(
            codes=len(+codes), events=codes.total(), unknown=unknown, checked=system in ICD
        )
    return [
        {"kind": kind, "system": system} | dict(counts) for (kind, system), counts in found.items() if counts["events"]
    ]


def _visibility(scene: Scene) -> dict[str, int]:
    """Of the cohort's subjects' events, how many some episode may use. Events are distinct, so they name themselves."""
    engine = scene.engine
    theirs = engine.value("SELECT COUNT(*) FROM events WHERE subject IN (SELECT subject FROM cohort)")
    seen = scene.seen("events", "all")
    if scene.cohort.attrition[-1].subjects < scene.size:
        seen = f"(SELECT DISTINCT e.subject, e.episode, e.happened, e.known, e.term, e.amount FROM {seen}) d"
    usable = engine.value(f"SELECT COUNT(*) FROM {seen}")
    return {
        "outside the cohort": engine.value("SELECT COUNT(*) FROM events") - theirs,
        "not known in time": theirs - usable,
        "usable": usable,
    }


def quality(scene: Scene) -> dict[str, Any]:
    cohort = scene.cohort
    return {
        "tables": [{"table": t.title, "used": t.used, "left_out": dict(+t.left_out)} for t in cohort.records.tallies],
        "codes": _codes(cohort),
        "events": _visibility(scene),
        "attrition": [step._asdict() for step in cohort.attrition],
        "remarks": list(dict.fromkeys(cohort.concepts.remarks)),
        "fingerprint": cohort.fingerprint,
    }
