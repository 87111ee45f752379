"""Whole objectives. Called with each entity's batch, a network returns its loss."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phenoweave.models.nn import runtime
from phenoweave.models.nn.autoencoders import Autoencoder, part_error
from phenoweave.models.nn.batches import Batch
from phenoweave.models.nn.masks import dropout


class Network(nn.Module):
    def finish_step(self) -> None:
        """For penalties whose gradient is quicker written out."""

    def finish_epoch(self) -> None:
        """For state that changes between epochs and not by gradient."""


class Head(nn.Module):
    """One layer on the bottleneck. Labels are class numbers or columns of values; -1 or NaN is no label."""

    def __init__(self, size: int, outputs: int, task: str) -> None:
        super().__init__()
        self.task, self.layer = task, nn.Linear(size, outputs)

    def forward(self, codes: Tensor) -> Tensor:
        with torch.autocast(codes.device.type, enabled=False):
            return self.layer(codes)

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        if self.task == "classes":
            return F.cross_entropy(scores, labels, ignore_index=-1, reduction="sum") / (labels >= 0).sum().clamp_min(1)
        given, values = ~labels.isnan(), labels.nan_to_num()
        each = F.binary_cross_entropy_with_logits if self.task == "flags" else F.mse_loss
        return (each(scores, values, reduction="none") * given).sum() / given.sum().clamp_min(1)


class Term(NamedTuple):
    """One side of a matrix: the entity on its rows, its place among that entity's parts, and the other entity."""

    entity: int
    part: int
    other: int
    share: float
    """How much of the matrix's error this side reports: half, unless it is the only side."""


class Collective(Network):
    """An autoencoder for each entity, the first of which may carry a head.

    Each batch of rows is scored against all columns of its matrices, through the other entity's latest codes. Both
    sides of a matrix are trained so, which gives the gradient of the whole error without holding the whole product.
    """

    labels: Tensor | None
    labelled = 0
    """How many rows the head learns from."""

    def __init__(
        self,
        entities: Sequence[Autoencoder],
        head: Head | None,
        terms: Sequence[Term],
        sizes: Sequence[int],
        weight: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.entities, self.head, self.terms, self.weight, self.dropout = (
            nn.ModuleList(entities),
            head,
            terms,
            weight,
            dropout,
        )
        self.register_buffer("labels", None, persistent=False)
        for i in {term.other for term in terms}:
            self.register_buffer(f"latest{i}", torch.zeros(sizes[i], entities[i].size))

    def latest(self, entity: int) -> Tensor:
        return self.get_buffer(f"latest{entity}")

    def finish_step(self) -> None:
        if self.labelled:
            self.entities[0].shrink(self.labelled)  # type: ignore[operator]

    def first_only(self) -> "Collective":
        """Without the other entities, the labels and the latest codes."""
        return Collective([self.entities[0]], self.head, [], [], self.weight, self.dropout).eval()  # type: ignore[list-item]

    def forward(self, batches: Mapping[int, Batch]) -> Tensor:
        codes = {i: self.entities[i](batch) for i, batch in batches.items()}
        total = codes[0].new_zeros(())
        for i, batch in batches.items():
            if self.weight:
                total = total + self.entities[i].reconstruction(batch, codes[i])  # type: ignore[operator]
            if any(term.other == i for term in self.terms):
                self.latest(i)[batch.everyone] = runtime.gathered(codes[i].detach(), len(batch.everyone))
        for entity, part, other, share in self.terms:
            error = part_error(batches[entity].parts[part], codes[entity], self.latest(other))
            error = error / (len(codes[entity]) * len(self.latest(other)))
            total = total + error - (1 - share) * error.detach()
        total = self.weight * total
        if self.head and self.labels is not None:
            scores = self.head(dropout(codes[0], self.dropout))
            total = total + self.head.loss(scores, self.labels[batches[0].rows])
        return total


class Clustering(Network):
    """alpha * squared distance to the centre + (1 - alpha) * reconstruction. Centres are the means of their members.

    Several autoencoders' codes are joined by a fixed projection, and brought back to unit length.
    """

    centres: Tensor
    projection: Tensor | None
    members: Tensor | None
    """Each row's cluster, where that is fixed beforehand."""
    _sums: Tensor
    _farthest: Tensor

    def __init__(
        self,
        autoencoders: Sequence[Autoencoder],
        projection: Tensor | None,
        centres: Tensor,
        alpha: float,
        summed: bool,
    ) -> None:
        super().__init__()
        self.autoencoders, self.alpha, self.summed = nn.ModuleList(autoencoders), alpha, summed
        self.register_buffer("projection", projection)
        self.register_buffer("centres", centres)
        self.register_buffer("members", None, persistent=False)
        self.register_buffer("_sums", centres.new_zeros(len(centres), centres.shape[1] + 1), persistent=False)
        self.register_buffer("_farthest", torch.zeros_like(centres), persistent=False)

    def join(self, codes: list[Tensor]) -> Tensor:
        with torch.autocast(codes[0].device.type, enabled=False):
            return codes[0] if self.projection is None else F.normalize(torch.cat(codes, 1) @ self.projection)

    def embed(self, batch: Batch) -> Tensor:
        return self.join([autoencoder(batch) for autoencoder in self.autoencoders])

    def _distance(self, codes: Tensor, rows: Tensor) -> Tensor:
        with torch.no_grad(), torch.autocast(codes.device.type, enabled=False):
            nearest = torch.cdist(codes, self.centres).argmin(1) if self.members is None else self.members[rows]
            self._sums.index_add_(0, nearest, F.pad(codes, (0, 1), value=1.0))
        distance = (codes - self.centres[nearest]).square().sum(1)
        far = distance.detach().topk(min(len(codes), len(self.centres))).indices
        self._farthest[: len(far)] = codes.detach()[far]
        return distance.mean()

    def forward(self, batches: Mapping[int, Batch]) -> Tensor:
        batch = batches[0]
        codes = [autoencoder(batch) for autoencoder in self.autoencoders]
        total = codes[0].new_zeros(())
        if self.alpha < 1:
            for autoencoder, own in zip(self.autoencoders, codes):
                cells = autoencoder.cells if self.summed else 1
                total = total + (1 - self.alpha) * cells * autoencoder.reconstruction(batch, own)  # type: ignore[operator]
        if len(self.centres):
            total = total + self.alpha * len(codes) * self._distance(self.join(codes), batch.rows)
        return total * len(batch.everyone) if self.summed else total

    def finish_epoch(self) -> None:
        """A cluster that lost all its members starts again at a row that lay far from its centre."""
        runtime.average([self._sums, self._farthest])
        sizes = self._sums[:, -1:]
        self.centres.copy_(torch.where(sizes > 0, self._sums[:, :-1] / sizes.clamp_min(1e-9), self._farthest))
        self._sums.zero_()
