"""Finding a table's header among the first rows of a file, and its columns by name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from phenoweave.errors import PhenoweaveError, suggest
from phenoweave.tables.cells import fold

HEAD_ROWS = 60
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")


def header_row(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, tuple[int, int]]:
    """The header's position and how convincing it is.

    It is the first row with most of the wanted names or, failing any, the first that is about as full as the others.
    """
    keys = set(map(fold, wanted))
    filled = [{fold(cell) for cell in row} - {""} for row in rows]
    widths = Counter(len(row) for row, cells in zip(rows, filled) if cells)
    if not widths:
        return 0, (-1, 0)
    width = max(widths, key=lambda count: (widths[count], count))
    hits = [len(keys & cells) for cells in filled]
    if max(hits):
        best = max(range(len(rows)), key=lambda i: (hits[i], len(rows[i]) == width, -i))
        return best, (hits[best], len(rows[best]))
    fullest = max(len(cells) for row, cells in zip(rows, filled) if len(row) == width)
    best = next(i for i, row in enumerate(rows) if len(row) == width and len(filled[i]) >= 0.75 * fullest)
    return best, (0, width if widths[width] > 0.6 * widths.total() else 1)


def is_total(row: Sequence[object]) -> bool:
    return bool(_TOTAL.fullmatch(next((key for cell in row if cell and (key := fold(str(cell)))), "")))


def position(name: str, header: Sequence[str], title: str) -> int:
    found = [i for i, cell in enumerate(header) if cell.strip() == name]
    found = found or [i for i, cell in enumerate(header) if fold(cell) == fold(name)]
    if not found:
        raise PhenoweaveError(f"{title} has no column '{name}'. {suggest(name, filter(None, header))}")
    if len(found) > 1:
        raise PhenoweaveError(f"{title} has {len(found)} columns called '{name}'. Rename all but one.")
    return found[0]
