"""Delimited text, streamed as columns of text. Nothing is typed here, so 0389 and 007 stay as they are."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phenoweave.errors import PhenoweaveError
from phenoweave.spec.data import Spelling
from phenoweave.tables.headers import HEAD_ROWS, header_row, is_total

BLOCK_BYTES = 2**22
_HEAD_CHARACTERS = 2**19
_FILLER = re.compile(r"[\s,;|\"\0\x1a]*|```\w*")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class Delimited:
    """A file with a header, or one whose `header` is known.

    For published formats: `tabs_unquoted` takes quotes for text in a tab-separated file, `lenient` counts malformed
    rows and goes on, and `dialect` holds more of Arrow's parse options.
    """

    def __init__(
        self,
        path: Path,
        spelling: Spelling,
        wanted: Collection[str],
        header: Sequence[str] = (),
        tabs_unquoted: bool = False,
        lenient: bool = False,
        **dialect: Any,
    ) -> None:
        self.path, self.encoding, self.dialect = path, spelling.encoding, dialect
        self.header, self.separator = list(header), spelling.separator or ","
        self.skipped = self._lines_above = 0
        self._spaced, self._lenient = False, lenient
        if not header:
            self._find_header(spelling.separator or ",\t;|", wanted)
        if tabs_unquoted and self.separator == "\t":
            self.dialect["quote_char"] = False

    def _bytes(self) -> Any:
        return pa.input_stream(self.path, compression=COMPRESSIONS.get(self.path.suffix.lower()))

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._bytes(), "utf-8-sig" if self.encoding == "utf-8" else self.encoding, newline="")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid, csv.Error, OSError) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                cause = f"is not {self.encoding} text. Save it as UTF-8, or add its `encoding`, such as cp1252"
            elif isinstance(error, OSError):
                if error.errno and not error.filename:
                    raise
                cause = f"cannot be read ({error}). Copy or export it again"
            elif "straddl" in str(error) or "field limit" in str(error):
                cause = f"has a row of over {BLOCK_BYTES // 2**20} MB. Look for a quote that is never closed"
            else:
                cause = f"has a row that does not fit its header ({str(error)[:200]}). Mend or remove that row"
            raise PhenoweaveError(f"{self.path.name} {cause}.") from None

    def _find_header(self, separators: str, wanted: Collection[str]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
        with self._explaining(), self._text() as file:
            head = file.read(_HEAD_CHARACTERS)
            if head.count("\0") > len(head) / 4:
                raise UnicodeError
        readings = []
        for separator in separators:
            reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
            rows = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
            index, score = header_row([row for row, _ in rows], wanted)
            if score[0] >= 0:
                readings.append((score, separator, *rows[index]))
        if not readings:
            raise PhenoweaveError(f"{self.path.name} is empty. Export it again.")
        _, self.separator, header, self._lines_above = max(readings, key=lambda reading: reading[0])
        self.header = [name.strip() for name in header]
        line = re.split(r"\r\n|\r|\n", head)[self._lines_above - 1]
        self._spaced = line.count(self.separator + " ") >= len(header) - 1 > 0

    def _pass_over(self, text: str) -> bool:
        passed = self._lenient or bool(_FILLER.fullmatch(text)) or is_total(text.split(self.separator)[:1])
        self.skipped += passed
        return passed

    def _parsed(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        names = [str(i) for i in range(len(self.header))]
        options = {"invalid_row_handler": lambda row: "skip" if self._pass_over(row.text) else "error"}
        with self._respaced() if self._spaced else self._bytes() as stream:
            try:
                yield from pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        column_names=names,
                        skip_rows=0 if self._spaced else self._lines_above,
                        block_size=BLOCK_BYTES,
                        encoding="utf-8" if self._spaced else self.encoding,
                        use_threads=False,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator, newlines_in_values=True, **options | self.dialect
                    ),
                    pyarrow.csv.ConvertOptions(include_columns=columns, column_types=dict.fromkeys(names, "string")),
                )
            except pa.ArrowInvalid as error:
                if not re.search("Empty CSV|Could not skip", str(error)):
                    raise

    def _respaced(self) -> Any:
        """Arrow takes a quote after a space for text, so such a file is first written without the spaces."""
        plain = io.StringIO(newline="")
        with self._text() as file:
            rows = csv.reader(islice(file, self._lines_above, None), delimiter=self.separator, skipinitialspace=True)
            csv.writer(plain, delimiter=self.separator).writerows(rows)
        return pa.BufferReader(plain.getvalue().encode())

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        columns = [str(i) for i in sorted({0, *positions, len(self.header) - 1})]
        held = None
        with self._explaining():
            for batch in self._parsed(columns):
                if batch.num_rows:
                    if held is not None:
                        yield [held[str(i)] for i in positions]
                    held = batch
        if held is not None:
            held = self._without_footer(held)
            yield [held[str(i)] for i in positions]

    def _without_footer(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        last_cell = batch.columns[-1][-1].as_py()
        if last_cell.endswith(("\n", "\r")) and self.dialect.get("quote_char", True) and self._ends_unquoted():
            raise PhenoweaveError(
                f"{self.path.name} has a quote that is never closed, before '{last_cell[:30].strip()}'. Close it."
            )
        filled = pc.indices_nonzero(pc.binary_length(batch.columns[0]))
        if len(filled) and is_total([batch.columns[0][last := filled[-1].as_py()].as_py()]):
            self.skipped += batch.num_rows - last
            return batch.slice(0, last)
        return batch

    def _ends_unquoted(self) -> bool:
        ending = ""
        with self._text() as file:
            while block := file.read(BLOCK_BYTES):
                ending = (ending + block)[-1000:]
        return not ending.rstrip().endswith('"')
