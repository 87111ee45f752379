"""Numbers as people write them: decimal commas, thousands marks, limits such as <0.1, and bracketed negatives."""

import math
import re
from collections.abc import Collection

from phenoweave.errors import PhenoweaveError
from phenoweave.spec.data import Spelling
from phenoweave.tables.cells import fold, is_missing

_LIMIT = re.compile(r"^(?:[<>≤≥]=?|=|less than|greater than|more than) ?")
_SHAPE = re.compile(r"[+-]?(?:\d[\d.,' ]*|[.,]\d+)(?:e[+-]?\d+)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_PATTERNS = {
    mark: re.compile(rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[+-]?\d+)?")
    for mark, other in (".,", ",.")
}


def _bare(text: str) -> str | None:
    """The digits and marks of a number, with its sign in front."""
    key = _LIMIT.sub("", fold(text).replace("−", "-"))
    if key.startswith("(") and key.endswith(")"):
        key = "-" + key[1:-1]
    elif key.endswith("-"):
        key = "-" + key[:-1]
    return key if _SHAPE.fullmatch(key) else None


def _with_mark(bare: str, mark: str) -> float | None:
    if not _PATTERNS[mark].fullmatch(bare):
        return None
    return float(re.sub(rf"[^\de{mark}+-]", "", bare).replace(",", "."))


def read_numbers(texts: Collection[str], spelling: Spelling, place: str) -> dict[str, float | None]:
    """The number in each of a column's distinct texts: NaN where it is missing, None where it is no number.

    `1,234` and `1.234` are read by the column's other values, and failing those by the file's separator.
    """
    found: dict[str, float | None] = {}
    marks: set[str] = set()
    undecided: dict[str, str] = {}
    for text in texts:
        if is_missing(text, spelling.missing):
            found[text] = math.nan
        elif fold(text).lstrip("+-") in ("inf", "infinity", "∞"):
            found[text] = math.inf
        elif (bare := _bare(text)) is None:
            found[text] = None
        elif _EITHER.fullmatch(bare):
            undecided[text] = bare
        else:
            readings = {mark: number for mark in ".," if (number := _with_mark(bare, mark)) is not None}
            found[text] = next(iter(readings.values()), None)
            marks |= set(readings) if len(readings) == 1 else set()
    if spelling.decimal:
        marks = {"." if spelling.decimal == "point" else ","}
    elif not marks and spelling.separator == ";" and any("," in bare for bare in undecided.values()):
        marks = {","}
    for text, bare in undecided.items():
        if len(marks) != 1 and "," in bare:
            raise PhenoweaveError(
                f"{place}: '{text}' could have a decimal comma or a thousands comma. "
                "Add `decimal: comma` or `decimal: point` to this table."
            )
        found[text] = _with_mark(bare, "," if marks == {","} else ".")
    return found
