"""Collective matrix factorization."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from phenoweave.models.base import Estimator
from phenoweave.models.factors import Side, balanced, error, solve
from phenoweave.models.inputs import Inputs
from phenoweave.progress import track


class CMF(Estimator):
    """One factor matrix for each entity, with X ~ U_row U_column' for every matrix, by alternating least squares.

    Zeros count as observed and NaN cells are left out. `transform` folds new rows in.

    Args:
        n_components: The rank.
        entity: Whose rows `transform` embeds; by default those of the first matrix.
        regularization: The weight of the factors' squared size.
        max_iter: The most sweeps over the entities.
        tol: Stop when a sweep lowers the objective by less than this share.
        random_state: Seeds the starting factors.

    Attributes:
        embeddings_: Each entity's factors. A saved model keeps only those that fold in a new row.
        objective_: The squared error plus the penalty, after each sweep.
    """

    def __init__(
        self,
        n_components: int = 64,
        *,
        entity: str | None = None,
        regularization: float = 1.0,
        max_iter: int = 30,
        tol: float = 1e-3,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.entity = entity
        self.regularization = regularization
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        data, entity = self._training_data(X)
        rng, ridge = np.random.default_rng(self._seed()), self.regularization
        order = [entity, *(name for name in data.sizes if name != entity)]
        sides: dict[str, list[tuple[Side, str]]] = {name: [] for name in order}
        whole = [(Side.facing(m, m.rows), m) for _, m in data.items()]
        for side, matrix in whole:
            sides[matrix.rows].append((side, matrix.columns))
            sides[matrix.columns].append((Side.turned(matrix), matrix.rows))
        own = {matrix.rows for _, matrix in whole if matrix.rows == matrix.columns}
        factors = {
            name: rng.standard_normal((data.sizes[name], self.n_components), np.float32) / 10
            for name in order
            if name != entity or name in own
        }
        self.objective_: list[float] = []
        for _ in track(range(self.max_iter), "CMF"):
            for name in order:
                solved = solve([side for side, _ in sides[name]], [factors[other] for _, other in sides[name]], ridge)
                # An entity that stands on both sides of a matrix would swing between two answers.
                factors[name] = (factors[name] + solved) / 2 if name in own else solved
            if len(data.matrices) == 1 and len(order) == 2:
                factors.update(zip(order, balanced(*(factors[name] for name in order))))
            errors = [error(side, factors[m.rows], factors[m.columns]) for side, m in whole]
            self.objective_.append(
                sum(errors) + ridge * sum(float(np.einsum("ij,ij->i", f, f).sum()) for f in factors.values())
            )
            if (
                len(self.objective_) > 1
                and abs(self.objective_[-2] - self.objective_[-1]) <= self.tol * self.objective_[-1]
            ):
                break
        self.inputs_, self.n_iter_ = Inputs.plain(data, entity), len(self.objective_)
        self.embeddings_ = {name: factors[name] for name in order}
        return self

    @property
    def _n_features_out(self) -> int:
        check_is_fitted(self, "inputs_")
        return self.n_components

    def transform(self, X: Any) -> np.ndarray:
        rows, blocks = self._rows(X), self.inputs_.blocks
        others = [self.embeddings_[block.entity] for block in blocks]
        found = (
            solve([Side.of(*rows.block(b, chunk)) for b in blocks], others, self.regularization)
            for chunk in rows.chunks()
        )
        return np.concatenate(list(found))

    def _learned(self) -> dict[str, Any]:
        return {block.entity: self.embeddings_[block.entity] for block in self.inputs_.blocks}

    def _restore(self, learned: dict[str, Any]) -> None:
        self.embeddings_ = learned
