"""Sparse matrices that outgrow memory: they are made and read a block of rows at a time, and lie in mapped files."""

import mmap
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO
from weakref import WeakSet

import numpy as np
import scipy.sparse as sp

BLOCK_CELLS = 8_000_000
_folder: ContextVar[Path | None] = ContextVar("spilling", default=None)
_maps: WeakSet[mmap.mmap] = WeakSet()
_lock = threading.Lock()


@contextmanager
def into(folder: Path) -> Iterator[None]:
    """Outside this, everything stays in memory, so that no patient's row reaches a folder that nobody chose."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def watched(array: np.memmap) -> np.ndarray:
    """A read-only map as a plain array, which `release` knows of."""
    with _lock:
        _maps.add(array.base)  # type: ignore[arg-type]
    return np.asarray(array)


def release() -> None:
    """Hands the mapped pages back. The system would when short, but a job scheduler counts them as memory in use."""
    with _lock:
        for pages in _maps:
            pages.madvise(mmap.MADV_DONTNEED)


class Growing:
    """An array that is appended to. Past one block, it moves to a file that has no name and goes with it."""

    def __init__(self, kind: type) -> None:
        self._kind, self._size = kind, 0
        self._parts: list[np.ndarray] = [np.zeros(0, kind)]
        self._file: IO[bytes] | None = None

    def append(self, part: np.ndarray) -> None:
        self._parts.append(np.ascontiguousarray(part, self._kind))
        self._size += len(part)
        if self._size > BLOCK_CELLS and (folder := _folder.get()):
            self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            self._file.writelines(held.data for held in self._parts)
            self._parts = []

    def whole(self) -> np.ndarray:
        if not self._file:
            return np.concatenate(self._parts)
        with self._file as file:
            file.flush()
            return watched(np.memmap(file, self._kind, "r"))


def assembled(values: Growing, columns: Growing, counts: np.ndarray, width: int) -> sp.csr_array:
    """A matrix from its cells in order, and the number in each row."""
    indptr, indices = np.append(0, np.cumsum(counts)), columns.whole()
    if indptr[-1] >= 2**31:
        columns = Growing(np.int64)
        for first in range(0, len(indices), BLOCK_CELLS):
            columns.append(indices[first : first + BLOCK_CELLS])
        indices = columns.whole()
    return sp.csr_array((values.whole(), indices, indptr.astype(indices.dtype)), (len(counts), width))


def stacked(parts: Iterable[sp.csr_array]) -> sp.csr_array:
    """One or more blocks of rows, one below the other."""
    values, columns, counts = Growing(np.float32), Growing(np.int32), []
    for part in parts:
        values.append(part.data)
        columns.append(part.indices)
        counts.append(np.diff(part.indptr))
    return assembled(values, columns, np.concatenate(counts), part.shape[1])


def blocks(values: sp.csr_array, rows: np.ndarray | None = None) -> Iterator[sp.csr_array]:
    """Copies of all rows, or of those at some positions, in one or more blocks."""
    rows = np.arange(values.shape[0]) if rows is None else rows
    cells = len(rows) * values.nnz // max(values.shape[0], 1)
    return (values[some] for some in np.array_split(rows, cells // BLOCK_CELLS + 1))


def product(values: sp.csr_array, other: sp.csr_array) -> sp.csr_array:
    return stacked((block @ other).sorted_indices() for block in blocks(values))


def column_totals(values: sp.csr_array, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """How many cells each column has, and their sum."""
    counts, sums = np.zeros(values.shape[1], np.int64), np.zeros(values.shape[1])
    for block in blocks(values, rows):
        counts += np.bincount(block.indices, minlength=len(counts))
        sums += np.bincount(block.indices, block.data, len(counts))
    return counts, sums
