"""The UMLS files MRCONSO.RRF and MRSTY.RRF."""

from pathlib import Path
from typing import TypeGuard

from phenoweave.engines import Engine
from phenoweave.spec import Source
from phenoweave.tables import Table

_NAMES = "cui lat ts lui stt sui ispref aui saui scui sdui sab tty code str srl suppress cvf end"
_TYPES = "cui tui stn sty atui cvf end"


def is_rrf(file: object) -> TypeGuard[Path]:
    return isinstance(file, Path) and ".rrf" in file.name.lower()


def _open(engine: Engine, file: Path, header: str, columns: list[str]) -> Table:
    return Table(engine, Source(file=file, separator="|"), columns, header=header.split(), quote_char=False)


def open_names(engine: Engine, file: Path) -> Table:
    return _open(engine, file, _NAMES, ["cui", "lat", "sab", "code", "str", "suppress"])


def open_types(engine: Engine, file: Path) -> Table:
    return _open(engine, file, _TYPES, ["cui", "tui"])
