"""Losses over every cell of a matrix that touch only its non-zero cells."""

from typing import Any

import torch
from torch import Tensor

from phenoweave.models.nn.cells import Cells
from phenoweave.models.nn.runtime import working_type


class _SquaredError(torch.autograd.Function):
    """|X - UV'|^2 = |X|^2 - 2 <XV, U> + <U'U, V'V>. A batch with few rows is quicker multiplied out."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, columns: Tensor, cells: Cells) -> Tensor:
        kind, exact = working_type(columns), columns.dtype
        with torch.autocast(rows.device.type, enabled=False):
            u, v = rows.detach().to(kind), columns.detach().to(kind)
            wanted = ctx.needs_input_grad[1]
            if len(u) < u.shape[1]:
                error = u @ v.T
                error[cells.rows, cells.columns] -= cells.values.to(kind)
                ctx.halves = error @ v, error.T @ u if wanted else None
                return torch.linalg.vector_norm(error, dtype=exact) ** 2
            fitted, pulled = (u @ (v.T @ v)).to(exact), cells.times(columns.detach())
            whole = rows.detach().to(exact)
            ctx.halves = fitted - pulled, cells.transposed_times(-whole).add_(v @ (u.T @ u)) if wanted else None
            return cells.values.to(exact).square().sum() + ((fitted - 2 * pulled) * whole).sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        rows, columns = (None if half is None else half.to(gradient.dtype).mul_(2 * gradient) for half in ctx.halves)
        # While anything else holds a gradient, autograd copies it.
        del ctx.halves
        return rows, columns, None  # type: ignore[return-value]


def squared_error(cells: Cells, rows: Tensor, columns: Tensor, missing: Cells | None = None) -> Tensor:
    """The sum of (x_ij - u_i . v_j)^2 over all cells but the `missing` ones. Zeros count as observed."""
    total: Tensor = _SquaredError.apply(rows, columns, cells)
    if missing is not None:
        total = total - (rows[missing.rows] * columns[missing.columns]).sum(1).square().sum()
    return total


class _Surprise(torch.autograd.Function):
    """The gradient is made in place, in one buffer of the size of the scores."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, columns: Tensor, bias: Tensor, cells: Cells) -> Tensor:
        kind, exact = working_type(columns), columns.dtype
        with torch.autocast(rows.device.type, enabled=False):
            u, v, weights = rows.to(kind), columns.to(kind), cells.values.to(exact)
            chances = torch.addmm(bias.to(kind), u, v.T).softmax(1)
            flat, places = chances.view(-1), cells.rows.long() * len(v) + cells.columns
            total = -(flat[places].to(exact).clamp_min(1e-30).log() * weights).sum()
            chances *= weights.new_zeros(len(u)).index_add_(0, cells.rows, weights).to(kind)[:, None]
            flat[places] -= weights.to(kind)
            both = chances.T @ torch.cat([u, u.new_ones(len(u), 1)], 1)
            ctx.parts = chances @ v, both[:, :-1], both[:, -1]
            return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(part.to(gradient.dtype).contiguous() * gradient for part in ctx.parts), None


def surprise(cells: Cells, rows: Tensor, columns: Tensor, bias: Tensor) -> Tensor:
    """The sum of -x_ij log softmax_j(u_i . v_j + b_j): how unlikely the rows' codes are."""
    return _Surprise.apply(rows, columns, bias, cells)
