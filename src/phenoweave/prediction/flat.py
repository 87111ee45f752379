"""Rows as the plain table of features that logistic regression and LightGBM read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from phenoweave.models.inputs import Rows
from phenoweave.prediction.targets import Target


class Flat(NamedTuple):
    """Some rows' features: codes with their graph neighbours, numbers, and how much each coded view holds."""

    codes: sp.csr_array
    numbers: np.ndarray
    totals: np.ndarray

    @classmethod
    def of(cls, rows: Rows, index: np.ndarray) -> "Flat":
        parts = []
        for chunk in rows.chunks(index):
            totals = [np.diff(rows.block(block, chunk)[0].indptr) for block in rows.inputs.coded]
            sizes = np.array(totals, np.float32).reshape(-1, len(chunk)).T
            parts.append((rows.codes(chunk) @ rows.lift, rows.numbers(chunk), sizes))
        codes, numbers, totals = zip(*parts)
        return cls(sp.vstack(codes, format="csr").sorted_indices(), np.vstack(numbers), np.vstack(totals))

    @property
    def cells(self) -> int:
        return int(self.codes.nnz + self.numbers.size)

    def take(self, index: np.ndarray) -> "Flat":
        return Flat(*(part[index] for part in self))


Labelled = tuple[Flat, np.ndarray]


def outputs(target: Target, labels: np.ndarray) -> Iterator[np.ndarray]:
    """A multilabel task takes a model for each label."""
    return iter([labels] if target.classified else labels.T)
