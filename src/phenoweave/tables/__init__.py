"""One file, frame or database table to one typed table."""

from phenoweave.tables.table import Table
from phenoweave.tables.times import Clock

__all__ = ["Clock", "Table"]
