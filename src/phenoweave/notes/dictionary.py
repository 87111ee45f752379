"""The terms to look for in notes, each with the code and the type of thing that it names."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from phenoweave import spec
from phenoweave.codes import dictionaries, umls
from phenoweave.codes.systems import ICD9, ICD9_PROCEDURES, ICD10, node, reference
from phenoweave.engines import Engine
from phenoweave.engines.sql import among, case
from phenoweave.errors import PhenoweaveError, listed
from phenoweave.spec.analysis import Dictionary
from phenoweave.tables import Table
from phenoweave.tables.cells import fold

DISEASES, MEDICATIONS, PROCEDURES = TYPES = ("diseases", "medications", "procedures")
_WORDS_FOR = {
    DISEASES: """disease diagnosis condition disorder symptom finding side_effect effect/phenotype disease_ontology
        dsyn sosy neop mobd patf inpo cgab acab anab t047 t184 t191 t048 t046 t037 t019 t020 t190""",
    MEDICATIONS: "medication drug compound phsu antb clnd t121 t195 t200",
    PROCEDURES: "procedure topp diap lbpr t061 t060 t059",
}
_TYPE_OF = {word.replace("_", " "): kind for kind, words in _WORDS_FOR.items() for word in [kind, *words.split()]}
_VOCABULARIES = {
    MEDICATIONS: ("RXNORM", "ATC", "DRUGBANK"),
    PROCEDURES: ("ICD10PCS", "CPT", "HCPCS"),
    DISEASES: ("ICD10CM", "ICD9CM", "ICD10", "HPO", "OMIM"),
}
_ASIDES = re.compile(r"\s*[(\[][^)\]]*[)\]]")
_QUALIFIERS = re.compile(r"^(?:(?:other|unspecified|specified|and|certain) )+| (?:nos|nec)$")
_CLAUSE = re.compile(r",|;| without | with | due to | in | not | of unspecified| of other| or ")
_TOO_GENERAL = frozenset(
    """acute chronic other disorder disorders disease diseases condition conditions complication complications symptom
    symptoms abnormal examination encounter procedure procedures operation operations status history normal person
    patient general primary secondary multiple single late effect effects problem problems type open closed partial
    total severe mild moderate left right upper lower activity activities contact observation exposure change""".split()  # noqa: SIM905
)


class Entry(NamedTuple):
    term: str
    code: str
    type: str


def type_named(word: str | None) -> str | None:
    return _TYPE_OF.get(fold(word or "").replace("_", " "))


def is_usable(term: str) -> bool:
    return 3 < len(term) < 80 and term not in _TOO_GENERAL and term[0].isalpha()


def spoken(description: str) -> str:
    """The head of a description, as a note would have it: "Asthma, unspecified type" is "asthma"."""
    return _QUALIFIERS.sub("", _CLAUSE.split(_ASIDES.sub("", fold(description)))[0].strip())


@cache
def shipped() -> list[Entry]:
    """From the ICD descriptions. A term that several codes share stands for their common category."""
    entries: dict[str, Entry] = {}
    for system, kind in ((ICD10, DISEASES), (ICD9, DISEASES), (ICD9_PROCEDURES, PROCEDURES)):
        codes: dict[str, list[str]] = {}
        for code, description in dictionaries.descriptions(system).items():
            if code[0] not in ("VWXYZ" if system == ICD10 else "EV"):
                codes.setdefault(spoken(description), []).append(code)
        for term, found in codes.items():
            if is_usable(term) and term not in entries:
                stems = [code[:3] for code in found]
                entries[term] = Entry(
                    term, node(system, found[0] if len(found) == 1 else max(stems, key=stems.count)), kind
                )
    return list(entries.values())


def _from_umls(settings: Dictionary, engine: Engine) -> Iterator[Entry]:
    names = umls.open_names(engine, settings.file)
    if settings.types:
        types = umls.open_types(engine, settings.types)
        tui = types.sql("LOWER({tui})")
        kind = case(
            (among(tui, [w for w in words.split() if w[1:].isdecimal()]), f"'{k}'") for k, words in _WORDS_FOR.items()
        )
        typed = f"SELECT {types.text('cui')} AS cui, MIN({kind}) AS kind FROM {types.source} GROUP BY 1"
    else:
        kind = case((among(names.text("sab"), found), f"'{k}'") for k, found in _VOCABULARIES.items())
        typed = f"SELECT {names.text('cui')} AS cui, MAX({kind}) AS kind FROM {names.source} GROUP BY 1"
    query = names.sql(
        f"SELECT DISTINCT LOWER({{str}}), k.cui, k.kind FROM {names.source} JOIN ({typed}) k ON k.cui = {{cui}} "
        "WHERE k.kind IS NOT NULL AND {lat} = 'ENG' AND {suppress} IN ('N', 'O') ORDER BY 1, 2"
    )
    return (Entry(term, node("umls", cui), kind) for term, cui, kind in engine.rows(query) if term and is_usable(term))


def users(settings: Dictionary, engine: Engine) -> list[Entry]:
    if umls.is_rrf(settings.file):
        return list(_from_umls(settings, engine))
    table = Table(engine, spec.Source(file=settings.file), ["term", "type"], ["code", "system"])
    rows = [row for row in table.values(["term", "type", "code", "system"]) if row[0]]
    if odd := {str(row[1]) for row in rows if not type_named(row[1])}:
        raise PhenoweaveError(
            f"{table.title}, column 'type' holds {listed(sorted(odd))}. Write disease, medication or procedure."
        )
    return sorted(
        Entry(fold(term), reference(code, system or "") if code else node("", fold(term)), str(type_named(kind)))
        for term, kind, code, system in rows
    )
