"""Every kind of source behind one face: a header, and batches of the columns that are asked for."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from phenoweave.errors import PhenoweaveError, listed, suggest
from phenoweave.spec import Source
from phenoweave.tables.headers import HEAD_ROWS, header_row, is_total

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
STATISTICAL = {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport", ".dta": "read_dta"}
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *PARQUET, *WORKBOOKS, *STATISTICAL)


class Reader(Protocol):
    header: list[str]
    skipped: int

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]: ...


@contextmanager
def _reading(title: str, *faults: type[Exception]) -> Iterator[None]:
    try:
        yield
    except faults as error:
        raise PhenoweaveError(f"{title} cannot be read ({str(error)[:200]}). Export it again.") from None


class Parquet:
    """A file, or a folder of shards whose columns may differ."""

    skipped = 0

    def __init__(self, path: Path) -> None:
        shards = (file for file in path.rglob("*") if file.suffix.lower() in PARQUET and file.name[0] not in "._")
        self.files = sorted(filter(Path.is_file, shards)) if path.is_dir() else [path]
        if not self.files:
            raise PhenoweaveError(f"{path} is a folder with no Parquet files. Name a file.")
        with _reading(path.name, pa.ArrowException, OSError):
            self.schema = pa.unify_schemas([pq.read_schema(f) for f in self.files], promote_options="permissive")
        self.header = self.schema.names

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        import pyarrow.dataset

        names = [self.header[i] for i in positions]
        for batch in pyarrow.dataset.dataset(self.files, self.schema).to_batches(columns=names):
            yield batch.columns


class Frame:
    skipped = 0

    def __init__(self, frame: Any) -> None:
        with _reading("A data frame with numbers and text in one column", pa.ArrowException):
            self._table = pa.table(frame)
        self.header = self._table.column_names

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for batch in self._table.select(positions).to_batches(250_000):
            yield batch.columns


class Workbook:
    def __init__(self, path: Path, sheet: str | None, wanted: Collection[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        with _reading(path.name, CalamineError, OSError), CalamineWorkbook.from_path(path) as book:
            if sheet and sheet not in book.sheet_names:
                raise PhenoweaveError(f"{path.name} has no sheet '{sheet}'. {suggest(sheet, book.sheet_names)}")
            sheets = {
                name: book.get_sheet_by_name(name).to_python() for name in ([sheet] if sheet else book.sheet_names)
            }
        filled = {name: rows for name, rows in sheets.items() if rows}
        if len(filled) != 1:
            remedy = f"has several sheets ({listed(filled)}). Add `sheet`" if filled else "is empty. Export it again"
            raise PhenoweaveError(f"{path.name} {remedy}.")
        rows = [[self._text(cell) for cell in row] for row in next(iter(filled.values()))]
        index, _ = header_row(rows[:HEAD_ROWS], wanted)
        self.skipped = int(is_total(rows[-1]))
        self.header, self._rows = [name.strip() for name in rows[index]], rows[index + 1 : len(rows) - self.skipped]

    @staticmethod
    def _text(cell: object) -> str:
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell)

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        yield [pa.array([row[i] for row in self._rows], pa.string()) for i in positions]


def _statistical(path: Path, encoding: str) -> Frame:
    import pyreadstat

    with _reading(path.name, pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        read = getattr(pyreadstat, STATISTICAL[path.suffix.lower()])
        return Frame(read(str(path), encoding=None if encoding == "utf-8" else encoding)[0])


def existing(path: Path) -> Path:
    if not path.exists():
        neighbours = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggest(path.name, neighbours) if neighbours else "Paths are relative to the study file."
        raise PhenoweaveError(f"There is no file or folder {path}. {hint}")
    return path


def open_source(source: Source, wanted: Collection[str] = (), **dialect: Any) -> Reader:
    """`wanted` holds column names that help to find the header below a title."""
    if source.url:
        from phenoweave.tables.database import DatabaseTable

        return DatabaseTable(source.url, source.table or "")
    if not isinstance(source.file, Path):
        return Frame(source.file)
    suffix = existing(source.file).suffix.lower()
    if source.file.is_dir() or suffix in PARQUET:
        return Parquet(source.file)
    if suffix in WORKBOOKS:
        return Workbook(source.file, source.sheet, wanted)
    if suffix in STATISTICAL:
        return _statistical(source.file, source.encoding)
    from phenoweave.tables.delimited import Delimited

    return Delimited(source.file, source, wanted, **dialect)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that every engine reads alike."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("ms" if kind == pa.timestamp("ms") else "us")
    if pa.types.is_date(kind):
        return pa.date32()
    same = pa.types.is_signed_integer(kind) or kind in (pa.float32(), pa.float64(), pa.large_string())
    return kind if same else pa.string()


def plain(column: pa.Array) -> pa.Array:
    """A time with a zone becomes text with its offset, which keeps both the moment and the local day."""
    import pyarrow.compute as pc

    if pa.types.is_timestamp(column.type) and column.type.tz:
        return pc.strftime(column.cast(pa.timestamp("us", column.type.tz), safe=False), "%Y-%m-%dT%H:%M:%S%z")
    return column.cast(plain_type(column.type), safe=False)
