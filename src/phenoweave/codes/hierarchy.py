"""What stands above a code. ICD-9 and ICD-10 meet in shared chapters and CCS categories, and through the GEMs."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import takewhile

from phenoweave.codes import dictionaries
from phenoweave.codes.systems import ICD, ICD9, ICD9_PROCEDURES, ICD10, MIXED, dotted, node, stem_length

# Each chapter's name and first ICD-9 and ICD-10 categories. The eye and ear join the nervous system, as in ICD-9.
_CHAPTERS = [
    ("Infections", "001", "A00 U00"),
    ("Neoplasms", "140", "C00"),
    ("Endocrine, nutritional and metabolic", "240", "E00"),
    ("Blood", "280", "D50"),
    ("Mental and behavioural", "290", "F00"),
    ("Nervous system and senses", "320", "G00"),
    ("Circulatory", "390", "I00"),
    ("Respiratory", "460", "J00"),
    ("Digestive", "520", "K00"),
    ("Genitourinary", "580", "N00"),
    ("Pregnancy and childbirth", "630", "O00"),
    ("Skin", "680", "L00"),
    ("Musculoskeletal", "710", "M00"),
    ("Congenital", "740", "Q00"),
    ("Perinatal", "760", "P00"),
    ("Symptoms and signs", "780", "R00"),
    ("Injury and poisoning", "800", "S00"),
    ("External causes", "E00", "V00"),
    ("Health status and services", "V00", "Z00"),
]
_STARTS = {
    system: sorted((start, row[0]) for row in _CHAPTERS for start in row[column].split())
    for column, system in ((1, ICD9), (2, ICD10))
}
_PROCEDURE_CHAPTERS = (0, 1, 6, 8, 17, 18, 21, 30, 35, 40, 42, 55, 60, 65, 72, 76, 85, 87)
_SHAPES = {ICD9: r"\d{3,5}|V\d{2,4}|E\d{3,4}", ICD10: r"[A-Z]\d[0-9A-Z]{1,5}"}


def is_shaped(system: str, code: str) -> bool:
    return system in _SHAPES and bool(re.fullmatch(_SHAPES[system], code))


def chapter(system: str, code: str) -> str | None:
    if not is_shaped(system, code):
        return None
    starts = _STARTS[system]
    return starts[max(bisect_right(starts, (code[:3], "~")) - 1, 0)][1]


def _shared(table: Mapping[str, str], system: str, code: str) -> str | None:
    """A code's entry, or else the one that most of the codes below it, or below its parent, have."""
    if code in table:
        return table[code]
    for length in range(len(code), stem_length(system, code) - 1, -1):
        votes = Counter(table[child] for child in dictionaries.below(system, code[:length]) if child in table)
        if votes:
            return votes.most_common(1)[0][0]
    return None


def equivalent(system: str, code: str) -> str | None:
    """The nearest diagnosis code of the other revision."""
    return _shared(dictionaries.equivalents(system), system, code) if is_shaped(system, code) else None


def ccs_category(system: str, code: str) -> str | None:
    older = code if system == ICD9 else equivalent(system, code)
    return _shared(dictionaries.ccs()[0], ICD9, older) if older else None


def _prefixes(system: str, code: str) -> list[str]:
    shortest = 2 if system not in (ICD9, ICD10, MIXED) else stem_length(system, code)
    return [node(system, code[:length]) for length in range(len(code) - 1, shortest - 1, -1)]


def parents(name: str) -> list[str]:
    """The coarser spellings of a node, nearest first: shorter ICD codes, a path's upper steps, a drug's first word."""
    system, _, code = name.partition(":")
    if system in ICD:
        return _prefixes(system, code) if len(code) <= 8 else []
    if "|" in code:
        steps = code.split("|")
        return [node(system, "|".join(steps[:length])) for length in range(len(steps) - 1, 0, -1)]
    if not system and (word := re.match(r"[^\W\d_]{4,}(?=\W)", code)):
        return [node(system, word[0])]
    return []


@cache
def ancestors(name: str) -> tuple[str, ...]:
    """Every node above a code, including the categories that its own spelling does not show."""
    system, _, code = name.partition(":")
    above = parents(name)
    if system == ICD9_PROCEDURES and code[:2].isdecimal():
        above.append(
            node("procedures", f"{_PROCEDURE_CHAPTERS[bisect_right(_PROCEDURE_CHAPTERS, int(code[:2])) - 1]:02}")
        )
    if not is_shaped(system, code):
        return tuple(above)
    if system == ICD9:
        above.append(node("icd9block", code[: stem_length(system, code) - 1]))
    else:
        above += [node("block", span) for span in dictionaries.blocks() if span[:3] <= code[:3] <= span[-3:]]
        if category := _shared(dictionaries.ccsr(), system, code):
            above.append(node("ccsr", category))
        if older := equivalent(system, code):
            above += [node(ICD9, older), *_prefixes(ICD9, older)]
    if category := ccs_category(system, code):
        above.append(node("ccs", category))
    return (*above, node("chapter", str(chapter(system, code))))


def _category_name(system: str, code: str) -> str:
    """The dictionaries name only billable codes: a category takes the words that those share, or its catch-all's."""
    texts = {child: dictionaries.descriptions(system)[child] for child in dictionaries.below(system, code)}
    if len(texts) < 2:
        return next(iter(texts.values()), "")
    shared = " ".join(
        same[0] for same in takewhile(lambda words: len(set(words)) == 1, zip(*map(str.split, texts.values())))
    )
    if len(shared := re.sub(r"(,| of| with| and| in| due to| the)+$", "", shared)) >= 8 and not shared.endswith(
        ("pecified", "ther")
    ):
        return shared
    general = [
        text for child, text in texts.items() if child[len(code) :].startswith("9") and "specified" in text.lower()
    ]
    if not general:
        return f"{next(iter(texts.values()))}, and related"
    words = re.sub(r"(?i)^unspecified |,.*", "", general[0])
    return words[0].upper() + words[1:]


@cache
def description(name: str) -> str:
    """A node in words, with its code."""
    system, _, code = name.partition(":")
    if system == "ccs":
        return f"{dictionaries.ccs()[1].get(code, code)} (CCS)"
    if system == "block":
        return f"{dictionaries.blocks().get(code, '')} ({code})"
    if system in ("chapter", "icd9block", "procedures"):
        return {"chapter": "{} (chapter)", "icd9block": "ICD-9 codes {}x", "procedures": "Procedure chapter from {}"}[
            system
        ].format(code)
    if system not in ICD:
        return f"{system.upper()} {code}" if system else code
    words = _category_name(system, code)
    return f"{words} ({dotted(system, code)})" if words else f"{system.upper()} {dotted(system, code)}"
