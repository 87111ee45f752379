"""The names of code systems, and a code's one spelling in each."""

import re
from functools import cache

from phenoweave.tables.cells import fold, level_key, tidy

ICD9, ICD10, ICD9_PROCEDURES, ICD10_PROCEDURES = "icd9cm", "icd10cm", "icd9proc", "icd10pcs"
MIXED = "icd"
"""A column that holds both ICD-9 and ICD-10 diagnoses; and a code of it that could be either."""
DIAGNOSES = (ICD9, ICD10, MIXED)
ICD = (*DIAGNOSES, ICD9_PROCEDURES, ICD10_PROCEDURES)

_ALIASES = {
    ICD9: "9 icd9 icd9dx httphl7orgfhirsidicd9cm",
    ICD10: "10 icd10 httphl7orgfhirsidicd10cm httphl7orgfhirsidicd10",
    ICD9_PROCEDURES: "icd9pcs icd9procedure",
    ICD10_PROCEDURES: "httpwwwcmsgovmedicarecodingicd10",
    MIXED: "mixed",
    "snomed": "snomedct snomedctus sctid httpsnomedinfosct",
    "loinc": "lnc httploincorg",
    "rxnorm": "rxcui httpwwwnlmnihgovresearchumlsrxnorm",
    "cpt": "cpt4 httpwwwamaassnorggocpt",
    "cvx": "httphl7orgfhirsidcvx",
    "ndc": "httphl7orgfhirsidndc",
    "mesh": "msh",
    "umls": "cui umlscui",
    "omim": "mim",
    "hp": "hpo",
}
_SYSTEMS = {alias: system for system, aliases in _ALIASES.items() for alias in aliases.split()}


@cache
def system_named(name: str | None, kind: str = "") -> str:
    key = re.sub(r"[\W_]", "", re.sub(r"_\d{4}_\d\d_\d\d$", "", level_key(name or "")))
    system = _SYSTEMS.get(key, key)
    if kind == "procedure":
        return {ICD9: ICD9_PROCEDURES, ICD10: ICD10_PROCEDURES}.get(system, system)
    return system


def stem_length(system: str, code: str) -> int:
    """How many characters stand before the dot."""
    return 2 if system == ICD9_PROCEDURES else 4 if system == ICD9 and code.startswith("E") else 3


def spelled(system: str, text: str) -> str:
    """ICD codes are undotted capitals, with the zeros that a dot or their shortness implies. Names are folded."""
    if system not in ICD:
        return fold(text).removesuffix(".") if not system else tidy(text).upper()
    if "-" in text.strip("- "):
        return "-".join(spelled(system, end) for end in text.split("-"))
    stem, dot, rest = tidy(text).upper().replace(" ", "").partition(".")
    if stem.isdecimal() and system != ICD10_PROCEDURES:
        stem = stem.zfill(stem_length(system, stem))
    return stem + rest.replace(".", "") if stem else dot + rest


def dotted(system: str, code: str) -> str:
    cut = stem_length(system, code)
    return f"{code[:cut]}.{code[cut:]}" if system in ICD and system != ICD10_PROCEDURES and code[cut:] else code


def node(system: str, code: str) -> str:
    """The text that stands for a code in views and graphs."""
    return f"{system}:{code}"


def reference(text: str, system: str = "") -> str:
    """The node for a cross-reference such as `ICD9CM:401.9`, or for a bare id of the given system."""
    prefix, colon, code = text.partition(":")
    system, code = (system_named(prefix), code) if colon else (system_named(system), text)
    return node(system, spelled(system, code))
