"""The cluster engine. Its scratch folder and the data files must have the same path on every worker."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phenoweave.engines.base import BatchFunction, Engine
from phenoweave.errors import PhenoweaveError

SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
}


class SparkEngine(Engine):
    """Works in a session of its own, so the settings and names of the caller's session stay as they are."""

    def __init__(self, scratch: Path, choice: Any) -> None:
        super().__init__(scratch)
        self._started: Any = None
        if isinstance(choice, str):
            choice = self._connect(choice)
        self._spark = choice.newSession()
        self._kept: dict[str, Path] = {}
        for key, value in SETTINGS.items():
            self._spark.conf.set(key, value)
        if self._spark.conf.get("spark.sql.shuffle.partitions", None) is None:
            self._spark.conf.set("spark.sql.shuffle.partitions", 2 * choice.sparkContext.defaultParallelism)

    def _connect(self, master: str) -> Any:
        try:
            from pyspark.sql import SparkSession
        except ImportError:
            raise PhenoweaveError("The Spark engine needs PySpark. Install phenoweave's `spark` extra.") from None
        if active := SparkSession.getActiveSession():
            return active
        if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
            raise PhenoweaveError("The Spark engine needs Java 17 or later. Install it, or set JAVA_HOME.")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = SparkSession.builder.appName("phenoweave").config("spark.ui.showConsoleProgress", "false")
        builder = builder.config("spark.ui.enabled", "false").config("spark.log.level", "ERROR")
        self._started = (builder if master == "spark" else builder.master(master)).getOrCreate()
        return self._started

    def _read(self, files: Sequence[Path]) -> Any:
        paths = ["file://" + re.sub(r"([\[\]{}*?\\])", r"\\\1", str(file.absolute())) for file in files]
        return self._spark.read.option("mergeSchema", len(files) > 1).parquet(*paths)

    def _written(self, frame: Any) -> Path:
        """Results go to files, not to workers' memory, so that losing a worker loses nothing."""
        folder = self.scratch / self.fresh("step")
        frame.write.parquet(f"file://{folder.absolute()}")
        return folder

    def _keep(self, name: str, frame: Any) -> None:
        self._kept[name] = self._written(frame)
        self._read([self._kept[name]]).createOrReplaceTempView(name)

    def attach(self, name: str, files: Sequence[Path], columns: Sequence[str]) -> None:
        quoted = ("`" + column.replace("`", "``") + "`" for column in columns)
        selected = self._read(files).selectExpr(*(f"{column} AS c{i}" for i, column in enumerate(quoted)))
        selected.createOrReplaceTempView(name)

    def step(self, name: str, query: str, *, keep: bool = True) -> None:
        frame = self._spark.sql(query)
        if keep:
            self._keep(name, frame)
        else:
            frame.createOrReplaceTempView(name)

    def drop(self, name: str) -> None:
        self._spark.catalog.dropTempView(name)
        shutil.rmtree(self._kept.pop(name))

    def stream(self, query: str) -> Iterator[pa.RecordBatch]:
        folder = self._written(self._spark.sql(query))
        parts = sorted(folder.glob("part-*.parquet"), key=lambda part: (int(part.name.split("-")[1]), part.name))
        schema = pa.schema([(field.name, field.type) for field in pq.read_schema(parts[0])])
        yield pa.RecordBatch.from_pylist([], schema=schema)
        for part in parts:
            for batch in pq.ParquetFile(part).iter_batches():
                yield batch.cast(schema)
        shutil.rmtree(folder)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self._spark.sql(query).collect()]

    def map(self, name: str, query: str, function: BatchFunction, schema: pa.Schema) -> None:
        from pyspark.sql.pandas.types import from_arrow_schema

        source = self._spark.sql(query).repartition(self._spark.sparkContext.defaultParallelism)
        self._keep(name, source.mapInArrow(lambda batches: map(function, batches), from_arrow_schema(schema)))

    def close(self) -> None:
        if self._started:
            self._started.stop()
