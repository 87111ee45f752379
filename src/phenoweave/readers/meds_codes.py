"""What a MEDS code means. The standard leaves that open, so it is read from the metadata and the code's own parts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from phenoweave.codes.systems import ICD, ICD9_PROCEDURES, ICD10_PROCEDURES, spelled, system_named
from phenoweave.readers.records import Described, Term
from phenoweave.tables.cells import fold

_KINDS = {
    "diagnosis": ("diagnosis", "condition", "dx"),
    "procedure": ("procedure", "cpt", "hcpcs"),
    "medication": ("medication", "drug", "rx", "rxnorm", "ndc", "infusion_start"),
    "measurement": ("lab", "measurement", "vital", "vitals", "loinc"),
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words}
_SYSTEMS = (*ICD, "snomed", "loinc", "rxnorm", "cpt", "ndc", "cvx")


def _term(code: str, parents: list[str]) -> Term:
    parts = code.split("//") if "//" in code else code.split("/", 1)
    kind = _KIND_OF.get(parts[0].lower())
    named = [("".join(parts[bool(kind and parts[2:]) : -1]), parts[-1]), *(p.partition("/")[::2] for p in parents)]
    for written, rest in named:
        if (system := system_named(written, kind or "")) in (ICD if (written, rest) != named[0] else _SYSTEMS):
            implied = "procedure" if system in (ICD9_PROCEDURES, ICD10_PROCEDURES) else "diagnosis"
            return Term(kind or (implied if system in ICD else "event"), system, spelled(system, rest))
    return Term(kind or "event", "", fold("|".join(parts[1:] if kind and parts[1:] else parts)))


def describe_codes(root: Path) -> Callable[[str], Described | None]:
    path = root / "metadata" / "codes.parquet"
    rows = pq.ParquetFile(path).read().to_pylist() if path.is_file() else []
    metadata: dict[str, dict[str, Any]] = {row["code"]: row for row in rows}

    def describe(code: str) -> Described | None:
        if not code or code.startswith(("MEDS_BIRTH", "MEDS_DEATH")):
            return None
        row = metadata.get(code, {})
        if row.get("term"):
            return Described(Term(*row["term"]), row["names"], row["aliases"])
        names = [row["description"]] if row.get("description") else []
        return Described(_term(code, row.get("parent_codes") or []), names, [])

    return describe
