"""Reads a whole column's codes together, because lost zeros and mixed revisions show only in the column."""

import re
from collections.abc import Collection

from phenoweave.codes import dictionaries
from phenoweave.codes.hierarchy import is_shaped
from phenoweave.codes.systems import DIAGNOSES, ICD, ICD9, ICD9_PROCEDURES, ICD10, MIXED, spelled, stem_length
from phenoweave.errors import PhenoweaveError
from phenoweave.tables.cells import tidy


def _pieces(system: str, cell: str) -> list[str]:
    """A cell may list several ICD codes; `401,9` is one code that a spreadsheet gave a decimal comma."""
    if system not in ICD:
        return [cell]
    text = tidy(cell).upper()
    if re.fullmatch(r"\d{1,3},\d{1,2}", text):
        return [text.replace(",", ".")]
    if re.fullmatch(r"\d{4,5}\.0", text):
        return [text[:-2]]
    pieces = re.split(r" ?[,;|] ?| (?=[A-Z]?\d\d[\d.])", text)
    return [piece for piece in pieces if piece] if all(len(piece) < 10 for piece in pieces) else [text]


def _check_zeros(system: str, pieces: Collection[str], place: str) -> None:
    """A dot, or a code that kept its zero, fixes every reading. Without either, 389 may be 038.9."""
    digits = sorted(piece for piece in pieces if piece.isdecimal())
    stem = stem_length(system, "")
    if any("." in piece for piece in pieces) or any(d[0] == "0" for d in digits) or all(len(d) <= stem for d in digits):
        return
    short = [code for code in digits if len(code) < stem]
    listed = dictionaries.descriptions(system)
    padded = [code for code in digits if "0" + code in listed and not dictionaries.is_listed(system, code)]
    unfinished = [code for code in digits if code not in listed]
    if short or len(padded) > 1 or (len(unfinished) < len(digits) / 2 and _all_mended(unfinished, listed)):
        raise PhenoweaveError(
            f"{place}: the codes seem to have lost their leading zeros (such as "
            f"'{(short or padded or unfinished)[0]}'), "
            "and without dots they can be read in several ways. Export the column as text."
        )


def _all_mended(codes: Collection[str], listed: Collection[str]) -> bool:
    """Among billable codes, the few others would all be billable with a zero in front."""
    return len(codes) > 1 and all("0" + code in listed or "00" + code in listed for code in codes)


def _revision(piece: str) -> str:
    """The revision that a code's shape, its dot or the dictionaries leave; MIXED where both remain."""
    code = spelled(MIXED, piece)
    shaped = [system for system in (ICD9, ICD10) if is_shaped(system, code)]
    if len(shaped) < 2:
        return shaped[0] if shaped else MIXED
    if code[0] == "E" and "." in piece:
        return ICD9 if piece.index(".") == 4 else ICD10
    for test in (lambda system: code in dictionaries.descriptions(system), lambda s: dictionaries.is_listed(s, code)):
        if len(found := list(filter(test, shaped))) == 1:
            return found[0]
    return MIXED


def _is_foreign(system: str, piece: str) -> bool:
    other, code = ICD10 if system == ICD9 else ICD9, spelled(MIXED, piece)
    return not is_shaped(system, code) and is_shaped(other, code) and dictionaries.is_listed(other, code[:3])


def looks_like_icd(cells: Collection[str]) -> bool:
    codes = [spelled(MIXED, piece) for cell in cells for piece in _pieces(MIXED, cell)]
    listed = sum(any(is_shaped(s, c) and dictionaries.is_listed(s, c[:3]) for s in (ICD9, ICD10)) for c in codes)
    return listed >= 0.8 * len(codes) > 0


def read_codes(system: str, cells: Collection[str], place: str) -> dict[str, list[tuple[str, str]]]:
    """The systems and codes in each of a column's distinct cells."""
    pieces = {cell: _pieces(system, cell) for cell in cells}
    distinct = {piece for found in pieces.values() for piece in found}
    systems = dict.fromkeys(distinct, system)
    if system == MIXED or (system in DIAGNOSES and any(_is_foreign(system, piece) for piece in distinct)):
        systems = {piece: _revision(piece) for piece in distinct}
    for numeric in {ICD9, ICD9_PROCEDURES} & set(systems.values()):
        _check_zeros(numeric, [piece for piece in distinct if systems[piece] == numeric], place)
    return {
        cell: [(systems[piece], spelled(systems[piece], piece)) for piece in found] for cell, found in pieces.items()
    }
