"""How an entity's matrices become a model's inputs: matched by name, scaled, and extended by the graph."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from phenoweave.collection import Collection, Matrix, placing, positions
from phenoweave.errors import PhenoweaveError, listed

CHUNK_CELLS = 4_000_000
_LARGEST = 8.0
_MOST_NEIGHBOURS = 32
_MOST_NUMBERS = 5_000


@dataclass
class Columns:
    """The columns of one matrix, as they were at `fit`."""

    name: str
    entity: str
    ids: list[str] | None
    width: int

    @classmethod
    def of(cls, name: str, matrix: Matrix, **more: Any) -> Self:
        return cls(
            name,
            matrix.columns,
            None if matrix.column_ids is None else list(matrix.column_ids),
            matrix.shape[1],
            **more,
        )

    def places(self, matrix: Matrix) -> np.ndarray:
        """Where each of a new matrix's columns belongs; -1 for one that is new."""
        if self.ids is not None and matrix.column_ids is not None:
            found = positions(matrix.column_ids, self.ids)
            if found.max(initial=-1) < 0:
                raise PhenoweaveError(
                    f"None of the columns of '{self.name}' ({listed(matrix.column_ids, 3)}) was seen at fit "
                    f"({listed(self.ids, 3)}). Spell their ids alike."
                )
            return found
        if matrix.shape[1] != self.width:
            raise PhenoweaveError(
                f"'{self.name}' has {matrix.shape[1]} columns, but had {self.width} at fit. Give it column ids."
            )
        return np.arange(self.width)


@dataclass
class Block(Columns):
    kind: str = "counts"
    centre: np.ndarray | None = None
    scale: np.ndarray | None = None


def _kind(matrix: Matrix) -> str:
    data, (rows, width) = matrix.values.data, matrix.shape
    whole = bool((data == np.rint(data)).all())
    sparse = len(data) < 0.5 * rows * width and width >= 10
    if (data < 0).any() and width > _MOST_NUMBERS:
        return "weights"
    if not (data >= 0).all() or not sparse:
        return "numbers"
    return "counts" if whole else "weights" if data.max(initial=0) <= 1 or width > _MOST_NUMBERS else "numbers"


def _standardising(values: sp.csr_array) -> dict[str, np.ndarray]:
    """A column that hardly varies is not blown up, provided that the columns look like one kind of thing."""
    given = ~np.isnan(values.data)
    columns, data, width = values.indices[given], values.data[given].astype(float), values.shape[1]
    count = np.maximum(values.shape[0] - np.bincount(values.indices[~given], minlength=width), 1)
    centre = np.bincount(columns, data, width) / count
    zeros = count - np.bincount(columns, minlength=width)
    scale = np.sqrt((np.bincount(columns, (data - centre[columns]) ** 2, width) + zeros * centre**2) / count)
    low, middle, high = np.quantile(scale, [0.25, 0.5, 1])
    scale = np.maximum(scale, middle if high < 3 * middle and low > 0 else 0)
    return {"centre": centre.astype(np.float32), "scale": np.where(scale > 1e-12, scale, 1).astype(np.float32)}


def _neighbours(matrix: Matrix) -> sp.csr_array:
    """A dense similarity is cut to each row's strongest entries, and brought to a scale of one."""
    values = matrix.values.copy()
    values.data = np.nan_to_num(values.data)
    if matrix.kind != "weights":
        if matrix.rows == matrix.columns:
            values = (values - sp.diags_array(values.diagonal())).tocsr()
        for row in np.flatnonzero(np.diff(values.indptr) > _MOST_NEIGHBOURS):
            cells = values.data[values.indptr[row] : values.indptr[row + 1]]
            cells[np.argsort(-np.abs(cells), kind="stable")[_MOST_NEIGHBOURS:]] = 0
        lengths = np.sqrt((values**2).sum(1))
        values.data /= np.repeat(np.maximum(lengths, 1e-12), np.diff(values.indptr))
    values.eliminate_zeros()
    return values


@dataclass
class Inputs:
    entity: str
    blocks: list[Block]
    sides: list[tuple[int, Columns]] = field(default_factory=list)
    """The matrices that relate a block's columns to something else, each with its block's position."""
    lift: sp.csr_array | None = None
    """From the coded blocks' columns to features: each code to itself and its neighbours."""
    kept: np.ndarray | None = None
    """Which of all codes and neighbours are features."""
    frequency: np.ndarray | None = None
    """The share of rows with each feature."""
    capped: bool = False
    """A feature counts once, however often a row has it."""

    @classmethod
    def plain(cls, data: Collection, entity: str) -> Self:
        return cls(entity, [Block.of(name, matrix) for name, matrix in data.touching(entity).items()])

    @classmethod
    def lifted(cls, data: Collection, entity: str, fewest: int = 3, capped: bool = False) -> Self:
        """Features that fewer than `fewest` rows have are left out."""
        found = cls(entity, [], capped=capped)
        for name, matrix in data.touching(entity).items():
            kind = matrix.kind or _kind(matrix)
            scaling = _standardising(matrix.values) if kind == "numbers" and not matrix.scaled else {}
            found.blocks.append(Block.of(name, matrix, kind=kind, **scaling))
        pieces = [sp.eye_array(sum(block.width for block in found.coded), dtype=np.float32)]
        for i, block in enumerate(found.coded):
            for name, side in data.touching(block.entity).items():
                if entity not in (side.rows, side.columns):
                    found.sides.append((i, Columns.of(name, side)))
                    first = sum(earlier.width for earlier in found.coded[:i])
                    pieces.append(placing(first + np.arange(block.width), pieces[0].shape[0]).T @ _neighbours(side))
        found.lift = sp.hstack(pieces, format="csr")
        found.kept = np.arange(found.lift.shape[1])
        rows = Rows(found, data)
        counts = sum(
            np.bincount((rows.codes(chunk) @ found.lift).indices, minlength=len(found.kept)) for chunk in rows.chunks()
        )
        found.kept = np.flatnonzero(counts >= min(fewest, max(1, len(rows) // 30)))
        found.lift, found.frequency = found.lift[:, found.kept], (counts[found.kept] / len(rows)).astype(np.float32)  # type: ignore[index]
        return found

    @property
    def coded(self) -> list[Block]:
        return [block for block in self.blocks if block.kind != "numbers"]

    @property
    def numeric(self) -> list[Block]:
        return [block for block in self.blocks if block.kind == "numbers"]

    def origins(self) -> list[tuple[str, int]]:
        """The matrix and column of each feature, and then of each number."""
        assert self.kept is not None
        every = [
            (columns.name, i)
            for columns in (*self.coded, *(side for _, side in self.sides))
            for i in range(columns.width)
        ]
        return [every[i] for i in self.kept] + [(block.name, i) for block in self.numeric for i in range(block.width)]

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        blocks, sides = (
            [Block(**block) for block in state["blocks"]],
            [(i, Columns(**side)) for i, side in state["sides"]],
        )
        state = state | {"blocks": blocks, "sides": sides}
        return cls(**state)


class Rows:
    """A collection as some inputs see it. Rows are read a chunk at a time, so its matrices may lie on disk."""

    def __init__(self, inputs: Inputs, data: Collection) -> None:
        self.inputs, self.size = inputs, data.sizes.get(inputs.entity, 0)
        self.matrices = data.touching(inputs.entity)
        if not any(block.name in self.matrices for block in inputs.blocks):
            raise PhenoweaveError(
                f"The model needs at least one of the matrices {listed(b.name for b in inputs.blocks)}, "
                f"but was given {listed(self.matrices)}."
            )
        self._places = {b.name: b.places(self.matrices[b.name]) for b in inputs.blocks if b.name in self.matrices}
        self.lift = inputs.lift if inputs.lift is None else self._with_new_codes(data, inputs.lift)

    def __len__(self) -> int:
        return self.size

    def _with_new_codes(self, data: Collection, lift: sp.csr_array) -> sp.csr_array:
        """A code that was not seen at fit still has its neighbours, if the new collection gives them."""
        inputs, pieces, first = self.inputs, [lift[:0]], 0
        for i, block in enumerate(inputs.coded):
            places = self._places.get(block.name, np.zeros(0, np.int64))
            piece = placing(np.where(places < 0, -1, places + first), lift.shape[0]) @ lift
            start = lift.shape[0]
            for owner, side in inputs.sides:
                if owner == i and (places < 0).any() and side.name in data.matrices:
                    matrix = data.matrices[side.name].facing(block.entity)
                    columns = side.places(matrix)
                    features = positions(np.where(columns < 0, -1, columns + start).tolist(), inputs.kept.tolist())  # type: ignore[union-attr]
                    piece = piece + sp.diags_array((places < 0).astype(np.float32)) @ _neighbours(matrix) @ placing(
                        features, lift.shape[1]
                    )
                start += side.width
            pieces.append(piece)
            first += block.width
        return sp.vstack(pieces, format="csr")

    @property
    def rows_per_chunk(self) -> int:
        cells = sum(matrix.values.nnz for matrix in self.matrices.values()) / max(self.size, 1)
        return int(
            np.clip(CHUNK_CELLS / (4 * cells + sum(block.width for block in self.inputs.numeric) + 1), 256, 65_536)
        )

    def chunks(self, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
        rows = np.arange(self.size) if rows is None else rows
        return (rows[first : first + self.rows_per_chunk] for first in range(0, len(rows), self.rows_per_chunk))

    def block(self, block: Block, rows: np.ndarray) -> tuple[sp.csr_array, np.ndarray | None]:
        """A block's cells in the columns of the fit, and which rows have the view at all."""
        if block.name not in self.matrices:
            return sp.csr_array((len(rows), block.width), dtype=np.float32), np.zeros(len(rows), bool)
        matrix, places = self.matrices[block.name], self._places[block.name]
        values = matrix.values[rows]
        if not np.array_equal(places, np.arange(block.width)):
            values = (values @ placing(places, block.width)).sorted_indices()
        return values, None if matrix.present is None else matrix.present[rows]

    def codes(self, rows: np.ndarray) -> sp.csr_array:
        """The coded blocks side by side, in this collection's own columns, which `lift` turns into features."""
        pieces = [sp.csr_array((len(rows), 0), dtype=np.float32)]
        for block in self.inputs.coded:
            if block.name in self.matrices:
                pieces.append(values := self.matrices[block.name].values[rows])
                values.data = np.nan_to_num(values.data, copy=False)
                if block.kind == "counts":
                    values.data = np.sign(values.data) * np.log2(1 + np.abs(values.data))
        return sp.hstack(pieces, format="csr")

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """Standardised, with NaN where a value is missing."""
        pieces = [np.zeros((len(rows), 0), np.float32)]
        for block in self.inputs.numeric:
            cells, present = self.block(block, rows)
            values = cells.toarray()
            if block.centre is None:
                values[values == 0] = np.nan
            else:
                values = np.clip((values - block.centre) / block.scale, -_LARGEST, _LARGEST)
                values[:, np.setdiff1d(np.arange(block.width), self._places.get(block.name, []))] = np.nan
            if present is not None:
                values[~present] = np.nan
            pieces.append(values)
        return np.hstack(pieces)


def softened(features: sp.csr_array, capped: bool = False) -> sp.csr_array:
    """Many codes under one ancestor count for less than their sum."""
    sizes = np.sqrt(np.abs(features.data))
    features.data = np.copysign(np.minimum(sizes, 1) if capped else sizes, features.data)
    return features
