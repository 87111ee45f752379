"""Finds a layout's tables by name, in a folder or a database, whatever their letter case or file type."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from phenoweave.errors import PhenoweaveError, listed
from phenoweave.readers.plan import Mapped
from phenoweave.spec import Data, Events, Source
from phenoweave.spec.data import S
from phenoweave.tables import formats
from phenoweave.tables.delimited import COMPRESSIONS

_DEEPEST = 3


def files_in(folder: Path) -> list[Path]:
    """The visible files of a folder, a few levels down, outside any run."""
    found = []
    for parent, folders, names in os.walk(formats.existing(folder), followlinks=True):
        finished = "manifest.json" in names and "report.html" in names
        too_deep = len(Path(parent).relative_to(folder).parts) >= _DEEPEST
        folders[:] = [] if finished or too_deep else [name for name in folders if name[0] != "."]
        found += [Path(parent, name) for name in names if name[0] not in ".~" and not finished]
    return sorted(found)


def stem_and_suffix(file: Path) -> tuple[str, str]:
    plain = file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file
    return plain.stem.lower(), plain.suffix.lower()


class Catalog:
    def __init__(self, data: Data) -> None:
        self.data = data

    @cached_property
    def files(self) -> list[Path]:
        if not isinstance(self.data.path, Path):
            raise PhenoweaveError(f"`format: {self.data.format}` needs `path`, the folder that holds its files.")
        return [self.data.path] if self.data.path.is_file() else files_in(self.data.path)

    @cached_property
    def places(self) -> dict[str, list[dict[str, Any]]]:
        found: dict[str, list[dict[str, Any]]] = {}
        if self.data.url:
            from phenoweave.tables.database import tables_at

            for schema, table in tables_at(self.data.url):
                if not self.data.schemas or schema in self.data.schemas:
                    found.setdefault(table.lower(), []).append({"url": self.data.url, "table": f"{schema}.{table}"})
            return found
        for file in self.files:
            stem, suffix = stem_and_suffix(file)
            if suffix in formats.PARQUET and (stem.startswith("part") or stem.isdecimal()):
                found[stem_and_suffix(file.parent)[0]] = [{"file": file.parent}]
            elif suffix in formats.SUFFIXES:
                found.setdefault(stem, []).append({"file": file})
        return found

    def find(self, kind: type[S], name: str, /, **settings: Any) -> S | None:
        """A table may also carry a prefix, as in `cdm_person`."""
        places = self.places.get(name) or [
            place
            for key, found in self.places.items()
            if key.partition("_")[2] == name and key[0] != "d" and len(key) - len(name) <= 4
            for place in found
        ]
        if len({_content(place) for place in places}) > 1:
            where = listed(place.get("file") or place["table"] for place in places)
            raise PhenoweaveError(f"There are several '{name}' tables ({where}). Narrow `path` or `schemas` to one.")
        return self.data.inherited_by(kind(**places[0], **settings)) if places else None

    def source(self, name: str) -> Source | None:
        return self.find(Source, name)

    def need(self, kind: type[S], name: str, /, **settings: Any) -> S:
        if found := self.find(kind, name, **settings):
            return found
        raise PhenoweaveError(
            f"{self.data.path or self.data.url} has no '{name}' table, which `format: {self.data.format}` needs. "
            "Check the path and the format."
        )

    def events(self, name: str, settings: dict[str, Any], **steps: Any) -> list[Mapped[Events]]:
        """A table of events, if it is there."""
        found = self.find(Events, name, **{"decimal": "point"} | settings)
        return [Mapped(found, spare=True, **steps)] if found else []


def _content(place: dict[str, Any]) -> object:
    """A file beside its own compressed copy is one table."""
    return (place["file"].parent, stem_and_suffix(place["file"])) if "file" in place else place["table"]
