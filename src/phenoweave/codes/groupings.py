"""Coarser names for codes, for tables: Phecodes or a two-column map from the user, or else chapters, CCS and names."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from phenoweave.codes import hierarchy
from phenoweave.codes.systems import DIAGNOSES, ICD, ICD9, ICD10, node, spelled, stem_length, system_named
from phenoweave.engines import Engine
from phenoweave.errors import PhenoweaveError
from phenoweave.spec import Source
from phenoweave.tables import Table, formats
from phenoweave.tables.cells import fold

Grouping = Callable[[str, str | None], Collection[str]]
"""From a node, and its name in the data if it has one, to the names of its groups."""


def _nearest(table: dict[str, set[str]], name: str | None, code: str) -> Collection[str]:
    """A code that the map lacks falls back to its parents, and a name to its words."""
    text = fold(name or code.partition(":")[2])
    keys = [code, *hierarchy.parents(code), node("", text), *(node("", word) for word in text.split())]
    return next((table[key] for key in keys if key in table), ())


def _phecode(table: dict[str, set[str]], code: str, name: str | None) -> Collection[str]:
    return _nearest(table, None, code)


def _phecodes(table: Table, columns: dict[str, str]) -> dict[str, Grouping]:
    levels: dict[str, dict[str, set[str]]] = {"category": {}, "group": {}}
    for code, revision, category, phecode in table.values(list(columns.values())):
        system = system_named(revision)
        for level, name in (("category", category), ("group", phecode)):
            if code and name and system in (ICD9, ICD10):
                levels[level].setdefault(node(system, spelled(system, code)), set()).add(name[0].upper() + name[1:])
    return {level: partial(_phecode, found) for level, found in levels.items() if found}


def read_grouping(file: Any, engine: Engine) -> dict[str, Grouping]:
    source = Source(file=file)
    header = {fold(name): name for name in formats.open_source(source).header if name}
    if "phecode" in header and len(header) > 2:
        usual = {
            "code": ("icd",),
            "system": ("flag", "vocabulary_id"),
            "category": ("phecode_category", "category"),
            "name": ("phecode_string", "phecode"),
        }
        columns = {role: next((header[name] for name in names if name in header), "") for role, names in usual.items()}
        return _phecodes(
            Table(engine, source, [columns["code"] or "ICD", columns["system"] or "flag"], list(columns.values())),
            columns,
        )
    if len(header) != 2:
        raise PhenoweaveError(
            f"{source.title} must be a Phecode map, or have two columns: a code or name, and its group."
        )
    found: dict[str, set[str]] = {}
    for code, group in Table(engine, source, list(header.values())).values(list(header.values())):
        if code and group:
            for system in ("", *ICD):
                found.setdefault(node(system, spelled(system, code)), set()).add(group)
    return {"category": lambda code, name: _nearest(found, None, code) or _nearest(found, name, code)}


def _above(prefix: str) -> Grouping:
    def grouping(code: str, name: str | None) -> list[str]:
        found = [hierarchy.description(parent) for parent in hierarchy.ancestors(code) if parent.startswith(prefix)]
        return [text.removesuffix(" (CCS)").removesuffix(" (chapter)") for text in found]

    return grouping


def single(code: str, name: str | None) -> list[str]:
    """An ICD diagnosis's category, or the thing's own name."""
    system, _, bare = code.partition(":")
    if system in ICD:
        return [hierarchy.description(node(system, bare[: stem_length(system, bare)]) if system in DIAGNOSES else code)]
    return [name or hierarchy.description(code).split("|")[-1]]


def _ingredient(code: str, name: str | None) -> list[str]:
    text = node("", fold(single(code, name)[0]))
    return [next(iter(hierarchy.parents(text)), text)[1:]]


def built_in(kind: str) -> dict[str, Grouping]:
    coarse = {"category": _above("chapter:"), "group": _above("ccs:")} if kind == "diagnosis" else {}
    return coarse | {"single": _ingredient if kind == "medication" else single}
