"""A sparse batch on a device, and its product with a dense matrix."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F


class Cells:
    """The host keeps the row boundaries, so that cutting a batch out of a chunk never waits for the device."""

    def __init__(self, bounds: np.ndarray, offsets: Tensor, columns: Tensor, values: Tensor, width: int) -> None:
        self.bounds, self.offsets, self.columns, self.values, self.width = bounds, offsets, columns, values, width

    @classmethod
    def of(cls, matrix: Any, device: torch.device) -> "Cells":
        arrays = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32, copy=False), matrix.data)
        tensors = [torch.from_numpy(array).to(device, non_blocking=True) for array in arrays]
        return cls(arrays[0], tensors[0], tensors[1], tensors[2], matrix.shape[matrix.format == "csr"])

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, rows: slice) -> "Cells":
        bounds = self.bounds[rows.start : rows.stop + 1]
        first, cells = int(bounds[0]), slice(int(bounds[0]), int(bounds[-1]))
        offsets = self.offsets[rows.start : rows.stop + 1] - first
        return Cells(bounds - first, offsets, self.columns[cells], self.values[cells], self.width)

    @cached_property
    def rows(self) -> Tensor:
        """The row of each cell."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.values))

    @cached_property
    def transposed(self) -> "Cells":
        matrix = sp.csr_array((self.values.numpy(), self.columns.numpy(), self.bounds), (len(self), self.width))
        return Cells.of(matrix.tocsc(), self.values.device)

    def times(self, weights: Tensor) -> Tensor:
        """Outside autograd, this takes PyTorch's fast path."""
        values = self.values.to(weights.dtype)
        return F.embedding_bag(
            self.columns, weights, self.offsets, mode="sum", per_sample_weights=values, include_last_offset=True
        )

    def transposed_times(self, rows: Tensor) -> Tensor:
        if rows.is_cpu:
            return self.transposed.times(rows.contiguous())
        return rows.new_zeros(self.width, rows.shape[1]).index_add_(
            0, self.columns, rows[self.rows] * self.values[:, None]
        )

    def __matmul__(self, weights: Tensor) -> Tensor:
        return _Product.apply(weights, self)


class _Product(torch.autograd.Function):
    """The gradient is one more sparse product, which is several times quicker than the built-in one on a CPU."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, cells: Cells) -> Tensor:
        ctx.cells = cells
        return cells.times(weights.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.cells.transposed_times(gradient), None
