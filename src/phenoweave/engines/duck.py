"""The embedded engine. It spills to its scratch folder, and never reaches the network."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import psutil
import pyarrow as pa

from phenoweave.engines.base import BatchFunction, Engine
from phenoweave.engines.parallel import mapped
from phenoweave.engines.sql import literal

MEMORY_SHARE = 0.1
BATCH_ROWS = 500_000
MAP_ROWS = 1_000


class DuckEngine(Engine):
    def __init__(self, scratch: Path) -> None:
        super().__init__(scratch)
        enough = max(2 * 2**30, 2**28 * (psutil.cpu_count() or 1))
        memory = max(2**30, min(int(psutil.virtual_memory().total * MEMORY_SHARE), enough))
        self._db = duckdb.connect(
            config={
                "temp_directory": str(scratch / "spill"),
                "memory_limit": f"{memory}B",
                "preserve_insertion_order": False,
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
        self._db.execute("SET enable_progress_bar = false")
        self._db.execute("CREATE MACRO unix_micros(t) AS epoch_us(t)")
        self._db.execute("CREATE MACRO timestamp_micros(t) AS make_timestamp(t)")

    def attach(self, name: str, files: Sequence[Path], columns: Sequence[str]) -> None:
        paths = ", ".join(literal(glob.escape(str(file))) for file in files)
        quoted = ('"' + column.replace('"', '""') + '"' for column in columns)
        select = ", ".join(f"{column} AS c{i}" for i, column in enumerate(quoted))
        source = f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
        self.step(name, f"SELECT {select} FROM {source}", keep=False)

    def step(self, name: str, query: str, *, keep: bool = True) -> None:
        self._db.execute(f"CREATE OR REPLACE {'TABLE' if keep else 'VIEW'} {name} AS {query}")

    def drop(self, name: str) -> None:
        self._db.execute(f"DROP TABLE {name}")

    def stream(self, query: str, rows: int = BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        with self._db.cursor() as cursor:
            reader = cursor.sql(query).to_arrow_reader(rows)
            empty = True
            for batch in reader:
                empty = False
                yield batch
            if empty:
                yield pa.RecordBatch.from_pylist([], schema=reader.schema)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._db.execute(query).fetchall()

    def map(self, name: str, query: str, function: BatchFunction, schema: pa.Schema) -> None:
        self.put(name, mapped(function, self.stream(query, MAP_ROWS)), schema)

    def close(self) -> None:
        self._db.close()
