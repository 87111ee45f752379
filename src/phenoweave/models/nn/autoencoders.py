"""The two shapes of autoencoder. Each turns a batch into codes, and codes into a reconstruction loss."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phenoweave.models.nn.batches import Batch, Part
from phenoweave.models.nn.losses import squared_error, surprise
from phenoweave.models.nn.masks import dropout, kept

LARGE = 16_000
"""From this many rows on, training uses larger batches, a higher rate and stronger priors."""
_ACTIVATIONS = {"tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "relu": nn.ReLU}
_BEND = 0.7
_RIDGE, _LASSO, _NUMBERS_LASSO = 7.0, 5.0, 60.0


class Autoencoder(nn.Module):
    """Whatever is named `decoder` is needed only for training."""

    decoder: nn.ModuleDict

    def __init__(self, size: int, variational: bool) -> None:
        super().__init__()
        self.size = size
        self.decoder = nn.ModuleDict({"spread": nn.Linear(size, size)} if variational else {})

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def _error(self, batch: Batch, codes: Tensor) -> tuple[Tensor, float]:
        """The loss, and the weight that puts a divergence in nats on its scale."""

    def shrink(self, rows: int) -> None:
        """Adds to the gradients that of a prior, which counts for less the more labelled `rows` there are."""

    def reconstruction(self, batch: Batch, codes: Tensor) -> Tensor:
        if "spread" not in self.decoder:
            return self._error(batch, codes)[0]
        log_variance = self.decoder["spread"](codes).float().clamp(-6, 6) - 4
        error, weight = self._error(batch, codes + torch.randn_like(codes) * (log_variance / 2).exp())
        return error + weight * (codes**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2


class _Residual(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(2 * width, width)
        self.dropout = dropout

    def forward(self, codes: Tensor) -> Tensor:
        gate, value = self.up(self.norm(codes)).chunk(2, 1)
        return codes + self.down(dropout(F.silu(gate) * value, self.dropout * self.training))


class Pooled(Autoencoder):
    """A row is the sum of its codes' and their graph neighbours' vectors, refined by residual blocks.

    It learns by guessing what was hidden from it: codes with a softmax, and numbers with a squared error.
    """

    def __init__(
        self,
        features: int,
        targets: int,
        numbers: int,
        size: int,
        depth: int,
        dropout: float,
        unit: bool,
        variational: bool,
    ) -> None:
        super().__init__(size, variational)
        self.unit = unit
        self.vectors = nn.Parameter(torch.randn(max(features, 1), size) * 0.02)
        self.numbers = nn.Linear(2 * numbers, size) if numbers else None
        self.blocks = nn.Sequential(*(_Residual(size, dropout) for _ in range(depth)))
        self.out = nn.Linear(size, size) if unit else nn.Identity()
        self.decoder.update({name: nn.Linear(size, n) for name, n in (("codes", targets), ("numbers", numbers)) if n})
        # The more numbers there are, the more of them repeat each other, and the more can be hidden.
        self.number_noise = min(0.5, max(0.0, 0.1 * (numbers.bit_length() - 4)))
        self._shown: Tensor | float = 0.0

    def forward(self, batch: Batch) -> Tensor:
        assert batch.shown is not None
        codes = batch.shown @ self.vectors
        if self.numbers and (values := batch.numbers) is not None:
            if self.training and self.number_noise:
                self._shown = kept(values, self.number_noise)
                values = values * self._shown / (1 - self.number_noise)
            codes = codes + self.numbers(torch.cat([values, F.relu(values.abs() - _BEND)], 1))
        codes = self.out(self.blocks(codes)).float()
        return F.normalize(codes) if self.unit else codes

    @torch.no_grad()
    def shrink(self, rows: int) -> None:
        """A ridge and a group lasso on each feature's vector, or Adam fits rare features as fast as common ones."""
        if rows >= LARGE and self.vectors.grad is not None:
            pull = _RIDGE + _LASSO / (self.vectors.norm(dim=1, keepdim=True) + 1e-3)
            self.vectors.grad.addcmul_(self.vectors, pull, value=1 / rows)
        if self.numbers and (weights := self.numbers.weight).grad is not None:
            weights.grad.addcdiv_(
                weights, weights.norm(dim=0) + 1e-3, value=_NUMBERS_LASSO * self.number_noise / max(rows, 1000)
            )

    def _error(self, batch: Batch, codes: Tensor) -> tuple[Tensor, float]:
        total, codes = codes.new_zeros(()), codes * (3 if self.unit else 1)
        if "codes" in self.decoder and batch.hidden is not None:
            layer = self.decoder["codes"]
            total = surprise(batch.hidden, codes, layer.weight, layer.bias) / batch.hidden.values.sum().clamp_min(1e-6)  # type: ignore[arg-type]
        if "numbers" in self.decoder and (values := batch.numbers) is not None:
            asked = (values != 0) * (1 - self._shown)
            total = total + ((self.decoder["numbers"](codes) - values) ** 2 * asked).sum() / asked.sum().clamp_min(1)
        return total, 0.1 / self.size


def part_error(part: Part, rows: Tensor, columns: Tensor) -> Tensor:
    return squared_error(part.cells, rows if part.present is None else rows * part.present, columns, part.missing)


class Mirrored(Autoencoder):
    """The papers' shape: layers over all of an entity's matrices side by side, and the same layers back.

    The last layer is linear, which is what lets the squared error over all cells be taken from the non-zero ones.
    """

    def __init__(
        self, inputs: Sequence[int], widths: Sequence[int], activation: str, batch_norm: bool, variational: bool
    ) -> None:
        super().__init__(widths[-1], variational)

        def after(width: int) -> list[nn.Module]:
            return [*([nn.BatchNorm1d(width)] if batch_norm else []), _ACTIVATIONS[activation]()]

        def stack(sizes: Sequence[int]) -> list[nn.Module]:
            return [module for a, b in pairwise(sizes) for module in (nn.Linear(a, b), *after(b))]

        def uniform(rows: int, columns: int, fan_in: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(rows, columns).uniform_(-(fan_in**-0.5), fan_in**-0.5))

        self.cells = sum(inputs)
        self.first = nn.ParameterList(uniform(n, widths[0], self.cells) for n in inputs)
        self.bias = nn.Parameter(torch.zeros(widths[0]))
        self.layers = nn.Sequential(*after(widths[0]), *stack(widths))
        # The last column of each of these is its bias.
        last = nn.ParameterList(uniform(n, widths[0] + 1, widths[0] * 100) for n in inputs)
        self.decoder.update({"layers": nn.Sequential(*stack(widths[::-1])), "last": last})

    def forward(self, batch: Batch) -> Tensor:
        summed = sum((part.shown @ weights for part, weights in zip(batch.parts, self.first)), self.bias)
        return self.layers(summed).to(self.bias.dtype)

    def _error(self, batch: Batch, codes: Tensor) -> tuple[Tensor, float]:
        """The mean over all cells."""
        hidden = F.pad(self.decoder["layers"](codes), (0, 1), value=1.0)
        errors = [part_error(part, hidden, weights) for part, weights in zip(batch.parts, self.decoder["last"])]  # type: ignore[call-overload]
        return torch.stack(errors).sum() / (len(codes) * self.cells), 0.01 / self.cells
