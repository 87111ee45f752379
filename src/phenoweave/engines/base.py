"""What an engine must do. It knows no table by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phenoweave.engines.sql import literal

BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch]
TYPES = {"STRING": pa.string(), "BIGINT": pa.int64(), "INT": pa.int32(), "DOUBLE": pa.float64()}
INLINE_ROWS = 300


class Engine(ABC):
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self._serial = count()

    @abstractmethod
    def attach(self, name: str, files: Sequence[Path], columns: Sequence[str]) -> None:
        """Make these columns of Parquet files readable as `name`, under the names c0, c1 and so on."""

    @abstractmethod
    def step(self, name: str, query: str, *, keep: bool = True) -> None:
        """Give a query's result a name. It is computed now and kept, or else on each use."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Free a result that was kept."""

    @abstractmethod
    def stream(self, query: str) -> Iterator[pa.RecordBatch]:
        """The result in batches, at least one."""

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """A small result as Python values."""

    @abstractmethod
    def map(self, name: str, query: str, function: BatchFunction, schema: pa.Schema) -> None:
        """Name the result of passing a query's batches through a picklable function, on every core."""

    @abstractmethod
    def close(self) -> None: ...

    def fetch(self, query: str) -> pa.Table:
        return pa.Table.from_batches(self.stream(query))

    def value(self, query: str) -> Any:
        found = self.rows(query)
        return found[0][0] if found else None

    def fresh(self, stem: str) -> str:
        return f"{stem}_{next(self._serial)}"

    def spool(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Path:
        """Write batches to a scratch Parquet file."""
        path = self.scratch / f"{self.fresh('spool')}.parquet"
        with pq.ParquetWriter(path, schema, write_statistics=False) as writer:
            for batch in batches:
                writer.write_batch(batch, row_group_size=250_000)
        return path

    def spool_query(self, query: str) -> Path:
        batches = self.stream(query)
        first = next(batches)
        return self.spool(chain([first], batches), first.schema)

    def put(self, name: str, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
        """Make Arrow data readable as `name`."""
        self.attach(file := self.fresh("file"), [self.spool(batches, schema)], schema.names)
        columns = ", ".join(f"c{i} AS {column}" for i, column in enumerate(schema.names))
        self.step(name, f"SELECT {columns} FROM {file}", keep=False)

    def lookup(self, rows: Sequence[Sequence[Any]], **types: str) -> str:
        """Name a table of Python values, whose columns have the given SQL types."""
        name = self.fresh("lookup")
        if len(rows) <= INLINE_ROWS:
            values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows or [[None] * len(types)])
            columns = ", ".join(f"CAST({column} AS {kind}) AS {column}" for column, kind in types.items())
            query = f"SELECT {columns} FROM (VALUES {values}) AS given({', '.join(types)}) LIMIT {len(rows)}"
            self.step(name, query)
        else:
            schema = pa.schema([(column, TYPES[kind]) for column, kind in types.items()])
            self.put(name, [pa.record_batch(list(zip(*rows)), schema=schema)], schema)
        return name
