"""Shuffled, masked, sparse batches. A chunk of many batches is prepared and sent to the device at once."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import torch

from phenoweave.models.inputs import Rows, softened
from phenoweave.models.nn import runtime
from phenoweave.models.nn.batches import Batch, Part
from phenoweave.models.nn.cells import Cells


def _only(values: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
    indptr = np.append(0, np.cumsum(kept, dtype=np.int32))[values.indptr].astype(np.int32)
    return sp.csr_array((values.data[kept], values.indices[kept], indptr), values.shape)


class Feed:
    """`targets` maps features to the weighted ones that a pooled network guesses when they are hidden."""

    def __init__(
        self, rows: Rows, device: torch.device, noise: float = 0.0, targets: sp.csr_array | None = None
    ) -> None:
        self.rows, self.device, self.noise = rows, device, noise
        self._targets = None if targets is None or rows.lift is None else rows.lift @ targets

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device, non_blocking=True)

    def _pooled(self, rows: np.ndarray, rng: np.random.Generator | None) -> dict[str, object]:
        shown = hidden = self.rows.codes(rows)
        if rng and self.noise:
            masked = rng.random(shown.nnz, np.float32) < self.noise
            shown, hidden = _only(shown, ~masked), _only(shown, masked)
        features = softened(shown @ self.rows.lift, self.rows.inputs.capped)
        if rng:
            features.data /= 1 - self.noise
        found: dict[str, object] = {"shown": Cells.of(features, self.device)}
        if rng and self._targets is not None:
            found["hidden"] = Cells.of(abs(hidden @ self._targets), self.device)
        if self.rows.inputs.numeric:
            found["numbers"] = self._tensor(np.nan_to_num(self.rows.numbers(rows), copy=False))
        return found

    def _parts(self, rows: np.ndarray, rng: np.random.Generator | None) -> Iterator[Part]:
        for block in self.rows.inputs.blocks:
            values, present = self.rows.block(block, rows)
            missing = None
            if (gaps := np.isnan(values.data)).any():
                values, missing = _only(values, ~gaps), Cells.of(_only(values, gaps), self.device)
            shown = cells = Cells.of(values, self.device)
            if rng and self.noise:
                shown = Cells.of(_only(values, rng.random(values.nnz, np.float32) >= self.noise), self.device)
            yield Part(
                shown, cells, missing, None if present is None else self._tensor(present[:, None].astype(np.float32))
            )

    def _batches(self, groups: list[np.ndarray], rng: np.random.Generator | None, shared: bool) -> Iterator[Batch]:
        mine = [runtime.my_share(group) for group in groups] if shared else groups
        rows = np.concatenate(mine)
        pooled = self.rows.lift is not None
        fields, parts = (self._pooled(rows, rng), []) if pooled else ({}, list(self._parts(rows, rng)))
        fields["rows"] = self._tensor(rows)
        everyone = self._tensor(np.concatenate(groups)).split([len(group) for group in groups])
        for (first, last), whole in zip(pairwise(np.cumsum([0, *map(len, mine)]).tolist()), everyone):
            cut = {name: value[first:last] for name, value in fields.items()}  # type: ignore[index]
            yield Batch(everyone=whole, parts=[part.cut(slice(first, last)) for part in parts], **cut)

    def epoch(self, rows: np.ndarray, steps: int, rng: np.random.Generator, most: int | None = None) -> Iterator[Batch]:
        """Batches of equal size, so that none is left with a single row. An entity with few rows repeats them."""
        order = rng.permutation(rows)[:most]
        groups = np.array_split(order, steps) if len(order) >= 2 * steps else [order] * steps
        noise = np.random.default_rng([int(rng.integers(2**62)), runtime.place()[0]])
        together = max(1, self.rows.rows_per_chunk // len(groups[0]))
        for first in range(0, steps, together):
            yield from self._batches(groups[first : first + together], noise, shared=True)

    @torch.no_grad()
    def apply(
        self, function: Callable[[Batch], torch.Tensor], rows: np.ndarray | None = None, shared: bool = False
    ) -> np.ndarray:
        """A function of each row, in float32. With `shared`, all processes must call it, and each does its part."""
        results = []
        for chunk in self.rows.chunks(rows):
            for batch in self._batches(np.array_split(chunk, -(-len(chunk) // 4096)), None, shared):
                results.append(runtime.gathered(function(batch), len(batch.everyone)).cpu().numpy())
        return np.concatenate(results)


def weighted_targets(frequency: np.ndarray, most: int, power: float) -> sp.csr_array:
    """The commonest features, each weighted by its rarity, so that what nearly everyone has counts for little."""
    chosen = np.sort(np.argsort(-frequency, kind="stable")[:most])
    weights = ((0.01 - np.log(frequency[chosen])) ** power).astype(np.float32)
    return sp.csr_array(
        (weights, (chosen.astype(np.int32), np.arange(len(chosen), dtype=np.int32))), (len(frequency), len(chosen))
    )
