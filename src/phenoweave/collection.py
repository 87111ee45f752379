"""Named matrices that relate entities, such as patients, codes and drugs."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp

from phenoweave import spilling
from phenoweave.errors import PhenoweaveError, listed, suggest

Kind = Literal["counts", "weights", "numbers"]


def _ids(given: Iterable[Any] | None, size: int, side: str) -> np.ndarray | None:
    if given is None:
        return None
    ids = np.array([str(name) for name in given], dtype=object)
    if len(ids) != size:
        raise PhenoweaveError(f"The matrix has {size} {side}s but {len(ids)} {side} ids. Give one id for each.")
    if len(set(ids)) < size:
        names, counts = np.unique(ids, return_counts=True)
        raise PhenoweaveError(f"The {side} ids repeat ({listed(names[counts > 1], 3)}). Give each {side} its own id.")
    return ids


def positions(ids: Iterable[Any], among: Iterable[Any]) -> np.ndarray:
    """Where each id stands among others; -1 where it does not."""
    place = {name: i for i, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in ids], np.int64)


def placing(targets: np.ndarray, size: int) -> sp.csr_array:
    """The matrix that sends column i to column targets[i], or nowhere if that is -1."""
    kept = targets >= 0
    indptr = np.append(0, np.cumsum(kept)).astype(np.int32)
    return sp.csr_array((np.ones(kept.sum(), np.float32), targets[kept].astype(np.int32), indptr), (len(targets), size))


class Matrix:
    """A dense or sparse matrix, or a data frame, between two entities. NaN marks a missing cell.

    Args:
        values: The cells. A pandas frame brings its own column ids, and row ids unless its index is a plain range.
        rows: The entity on the rows, such as "patient".
        columns: The entity on the columns.
        row_ids: Ids for the rows. Matrices that share an entity are matched by id, or else by position.
        column_ids: Ids for the columns.
        kind: "counts" of events, "weights" that are already scaled (such as TF-IDF), or "numbers" of any sign and
            scale. Left out, it is told from the values.
    """

    def __init__(
        self,
        values: Any,
        rows: str,
        columns: str,
        row_ids: Iterable[Any] | None = None,
        column_ids: Iterable[Any] | None = None,
        kind: Kind | None = None,
    ) -> None:
        if hasattr(values, "__arrow_c_stream__") and hasattr(values, "columns"):
            column_ids = column_ids if column_ids is not None else getattr(values, "column_names", values.columns)
            if row_ids is None and hasattr(values, "index") and type(values.index).__name__ != "RangeIndex":
                row_ids = values.index
        if kind not in (None, "counts", "weights", "numbers"):
            raise PhenoweaveError(f"'{kind}' is no kind of matrix. Choose counts, weights or numbers.")
        try:
            cells = values if sp.issparse(values) else np.asarray(values, np.float32)
        except (TypeError, ValueError) as error:
            raise PhenoweaveError(f"A matrix must hold numbers ({error}). Encode its other columns first.") from None
        if cells.ndim != 2:
            raise PhenoweaveError(f"A matrix needs rows and columns, but this has the shape {cells.shape}. Reshape it.")
        self.values: sp.csr_array = sp.csr_array(cells, dtype=np.float32)
        if not self.values.has_canonical_format or not self.values.data.all():
            self.values = self.values.copy()
            self.values.sum_duplicates()
            self.values.eliminate_zeros()
        if np.isinf(self.values.data).any():
            raise PhenoweaveError(f"The {rows} by {columns} matrix holds inf. Replace it, with NaN if it is missing.")
        self.rows, self.columns, self.kind = rows, columns, kind
        self.row_ids = _ids(row_ids, cells.shape[0], "row")
        self.column_ids = _ids(column_ids, cells.shape[1], "column")
        self.scaled = False
        """For numbers: they are standardised already, and a cell that is not stored is missing."""
        self.present: np.ndarray | None = None
        """Within a collection, which rows the matrix was given for; None if all."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def named_columns(self) -> list[str]:
        """The column ids, or their positions where there are none."""
        return list(map(str, range(self.shape[1]) if self.column_ids is None else self.column_ids))

    def changed(self, **fields: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(fields)
        return other

    def facing(self, entity: str) -> Self:
        """The matrix with this entity on its rows."""
        if self.rows == entity:
            return self
        swapped = {"rows": self.columns, "columns": self.rows, "row_ids": self.column_ids, "column_ids": self.row_ids}
        return self.changed(values=self.values.T.tocsr(), present=None, **swapped)

    def __repr__(self) -> str:
        return f"Matrix({self.shape[0]} {self.rows} by {self.shape[1]} {self.columns}, {self.values.nnz} non-zero)"


class Collection:
    """Matrices by name, brought to one order for each entity.

    An entity's ids are those of all its matrices, in order of appearance. A matrix that lacks some of them is a
    missing view for those. Indexing with a name gives a matrix; with positions or a mask, it gives the collection
    for those rows of the first matrix's entity, so that scikit-learn can split it.
    """

    def __init__(self, matrices: Mapping[str, Matrix]) -> None:
        if not matrices or not all(isinstance(matrix, Matrix) for matrix in matrices.values()):
            raise PhenoweaveError("A Collection needs a dict with at least one Matrix, such as {'dx': Matrix(...)}.")
        self.ids: dict[str, np.ndarray | None] = {}
        self.sizes: dict[str, int] = {}
        sides: dict[str, list[tuple[str, np.ndarray | None, int]]] = {}
        for name, matrix in matrices.items():
            sides.setdefault(matrix.rows, []).append((name, matrix.row_ids, matrix.shape[0]))
            sides.setdefault(matrix.columns, []).append((name, matrix.column_ids, matrix.shape[1]))
        for entity, found in sides.items():
            self._agree(entity, found)
        self.matrices = {name: self._aligned(matrix) for name, matrix in matrices.items()}

    def _agree(self, entity: str, sides: Sequence[tuple[str, np.ndarray | None, int]]) -> None:
        merged: np.ndarray | None = None
        for name, ids, _ in sides:
            if ids is None or (merged is not None and (ids is merged or np.array_equal(ids, merged))):
                continue
            new = ids if merged is None else ids[positions(ids, merged) < 0]
            if merged is not None and len(new) == len(ids) > 0:
                raise PhenoweaveError(
                    f"The {entity} ids of '{name}' ({listed(ids, 3)}) match none of the other matrices' "
                    f"({listed(merged, 3)}). Spell them alike."
                )
            merged = new if merged is None else np.append(merged, new)
        self.ids[entity], self.sizes[entity] = merged, sides[0][2] if merged is None else len(merged)
        for name, ids, size in sides:
            if ids is None and size != self.sizes[entity]:
                raise PhenoweaveError(
                    f"'{name}' has {size} of the entity '{entity}', but the other matrices have {self.sizes[entity]}. "
                    "Give them all ids, or the same size."
                )

    def _aligned(self, matrix: Matrix) -> Matrix:
        values, present = matrix.values, matrix.present
        rows, columns = self.ids[matrix.rows], self.ids[matrix.columns]
        if (
            rows is not None
            and matrix.row_ids is not None
            and matrix.row_ids is not rows
            and not np.array_equal(matrix.row_ids, rows)
        ):
            source = positions(rows, matrix.row_ids)
            values, present = placing(source, values.shape[0]) @ values, source >= 0
        if columns is not None and matrix.column_ids is not None and not np.array_equal(matrix.column_ids, columns):
            values = values @ placing(positions(matrix.column_ids, columns), self.sizes[matrix.columns])
        if values is not matrix.values:
            values.sort_indices()
        return matrix.changed(values=values, row_ids=rows, column_ids=columns, present=present)

    @property
    def entity(self) -> str:
        return next(iter(self.matrices.values())).rows

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return self.sizes[self.entity]

    def items(self) -> Iterator[tuple[str, Matrix]]:
        return iter(self.matrices.items())

    def touching(self, entity: str) -> dict[str, Matrix]:
        """Every matrix of an entity, with that entity on the rows."""
        if entity not in self.sizes:
            raise PhenoweaveError(f"There is no entity '{entity}'. {suggest(entity, self.sizes)}")
        return {name: matrix.facing(entity) for name, matrix in self.items() if entity in (matrix.rows, matrix.columns)}

    def only(self, names: Iterable[str]) -> "Collection":
        return Collection({name: self.matrices[name] for name in names})

    def take(self, rows: Any, entity: str | None = None) -> "Collection":
        """The collection for some of an entity's rows, which may repeat."""
        entity = entity or self.entity
        index = np.arange(self.sizes[entity])[rows]
        ids = None if (known := self.ids[entity]) is None else known[index]
        taken = {}
        for name, matrix in self.items():
            if matrix.rows == entity:
                present = None if matrix.present is None else matrix.present[index]
                matrix = matrix.changed(
                    values=spilling.stacked(spilling.blocks(matrix.values, index)), row_ids=ids, present=present
                )
            if matrix.columns == entity:
                matrix = matrix.changed(values=matrix.values[:, index], column_ids=ids)
            taken[name] = matrix
        return Collection(taken)

    def __getitem__(self, key: Any) -> Any:
        return self.matrices[key] if isinstance(key, str) else self.take(key[0] if isinstance(key, tuple) else key)

    def __repr__(self) -> str:
        return f"Collection({self.matrices})"
