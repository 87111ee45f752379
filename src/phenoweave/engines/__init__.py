"""Engines run named SQL steps. The steps are written once, in the SQL that DuckDB and Spark share."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from phenoweave.engines.base import Engine
from phenoweave.errors import PhenoweaveError

__all__ = ["Engine", "opened"]


@contextmanager
def opened(choice: Any = "duckdb", scratch: Path | None = None) -> Iterator[Engine]:
    """Open `duckdb`, `spark`, a Spark master's URL or a SparkSession, with a private folder that is removed after."""
    with tempfile.TemporaryDirectory(prefix="phenoweave-", dir=scratch) as folder:
        engine: Engine
        if choice == "duckdb":
            from phenoweave.engines.duck import DuckEngine

            engine = DuckEngine(Path(folder))
        elif not isinstance(choice, str) or choice.startswith(("spark", "local", "yarn", "k8s://")):
            from phenoweave.engines.spark import SparkEngine

            engine = SparkEngine(Path(folder), choice)
        else:
            raise PhenoweaveError(f"'{choice}' is no engine. Choose duckdb, spark, or the URL of a Spark master.")
        with closing(engine):
            yield engine
