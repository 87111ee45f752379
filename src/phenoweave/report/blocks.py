"""The pieces that a section of the report is made of."""

import base64
import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from phenoweave.report import words
from phenoweave.tables.cells import FORMULA

Block = dict[str, Any]


def section(title: str, *blocks: Block | None) -> Block:
    return {"title": title, "id": re.sub(r"\W+", "-", title.lower()), "blocks": [block for block in blocks if block]}


def text(content: str, style: str = "") -> Block:
    return {"type": "text", "text": content, "style": style}


def side_by_side(*blocks: Block | None) -> Block | None:
    return {"type": "pair", "blocks": kept} if (kept := [block for block in blocks if block]) else None


def folded(title: str, *blocks: Block | None) -> Block | None:
    return (
        {"type": "folded", "title": title, "blocks": kept} if (kept := [block for block in blocks if block]) else None
    )


def table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], note: str = "", words_in: int = 1
) -> Block | None:
    """The first `words_in` columns hold words, and the others numbers."""
    if not (rows := list(rows)):
        return None
    file = io.StringIO()
    csv.writer(file).writerows(
        [re.sub(FORMULA, r"'\g<0>", cell.replace("−", "-")) for cell in row] for row in (header, *rows)
    )
    content = base64.b64encode(file.getvalue().encode("utf-8-sig")).decode()
    found = {"type": "table", "title": title, "header": header, "rows": rows, "note": note, "words_in": words_in}
    return found | {"csv": content, "file": re.sub(r"\W+", "-", title.lower()).strip("-")}


def _cell(cell: dict[str, Any]) -> str:
    if "median" in cell:
        quartiles = f"{words.brief(cell['median'])} ({words.brief(cell['lower'])} to {words.brief(cell['upper'])})"
        return (
            words.HIDDEN
            if cell["median"] is None
            else f"{quartiles}\nmean {words.brief(cell['mean'])}, SD {words.brief(cell['sd'])}"
        )
    return words.count(cell["count"]) + ("" if cell["share"] is None else f" ({words.percent(cell['share'])})")


def by_group(title: str, groups: Sequence[str], rows: Sequence[dict[str, Any]], note: str = "") -> Block | None:
    """A table of variables by group, with whichever columns of tests it has."""
    tests = {
        "effect": ("Effect", lambda value: words.number(value, 2)),
        "p": ("p", words.p_value),
        "q": ("q", words.p_value),
    }
    shown = {key: how for key, how in tests.items() if any(row.get(key) is not None for row in rows)}
    lines = []
    for row in rows:
        name = f"{words.title(row['variable'])}: {row['level']}" if row["level"] else words.title(row["variable"])
        line = [name + (", median (quartiles)" if row["level"] is None else ""), *map(_cell, row["cells"])]
        for key, (_, show) in shown.items():
            untested = (
                "test" in row
                and key != "effect"
                and (row["test"] == "Not testable" or (row["circular"] and row[key] is None))
            )
            line.append(
                ""
                if "test" not in row
                else ("circular" if row["circular"] else "Not testable")
                if untested
                else show(row[key]) + "*" * (row["circular"] and key == "p")
            )
        lines.append(line)
    starred = "p" in shown and any(row.get("circular") and row["p"] is not None for row in rows)
    note += " * Circular: this variable built the clusters, so its p-value proves nothing." * starred
    return table(title, ["", *groups, *(name for name, _ in shown.values())], lines, note)
