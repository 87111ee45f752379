"""The settings of each recipe, and the autoencoders that they describe."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import torch

from phenoweave.collection import Collection
from phenoweave.models.feeding import Feed, weighted_targets
from phenoweave.models.inputs import Inputs, Rows
from phenoweave.models.nn.autoencoders import LARGE, Autoencoder, Mirrored, Pooled
from phenoweave.models.nn.loop import Schedule

FEW_LABELS = 10_000


@dataclass(frozen=True)
class Recipe:
    """A setting that is None is chosen from the number of rows."""

    architecture: str = "pooled"
    n_components: int = 128
    noise: float = 0.2
    variational: bool = False
    reconstruction: float = 2.0
    epochs: int | None = None
    pretrain_epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float = 0.1
    l1: float = 0.0
    # Pooled networks only.
    depth: int = 1
    dropout: float = 0.1
    unit: bool = False
    targets: int = 1000
    rarity: float = 1.0
    fewest: int = 3
    capped: bool = False
    # Mirrored networks only.
    widths: list[int] = field(default_factory=list)
    max_width: int = 256
    activation: str = "tanh"
    batch_norm: bool = False

    @property
    def pooled(self) -> bool:
        return self.architecture == "pooled"

    def changed(self, **settings: Any) -> Self:
        return replace(self, **settings)

    def inputs(self, data: Collection, entity: str) -> Inputs:
        return Inputs.lifted(data, entity, self.fewest, self.capped) if self.pooled else Inputs.plain(data, entity)

    def feed(self, rows: Rows, device: torch.device) -> Feed:
        frequency = rows.inputs.frequency
        return Feed(
            rows,
            device,
            self.noise,
            None if frequency is None else weighted_targets(frequency, self.targets, self.rarity),
        )

    def _widths(self, inputs: int) -> list[int]:
        """Halving from the input down to the bottleneck, but never wider than `max_width`."""
        widths, width = [], min(inputs // 2, self.max_width)
        while width > self.n_components:
            widths.append(width)
            width //= 2
        return list(self.widths) or [*widths, self.n_components]

    def autoencoder(self, inputs: Inputs) -> Autoencoder:
        if inputs.frequency is None:
            sizes = [block.width for block in inputs.blocks]
            return Mirrored(sizes, self._widths(sum(sizes)), self.activation, self.batch_norm, self.variational)
        usual = weighted_targets(inputs.frequency, self.targets, self.rarity).T @ inputs.frequency
        numbers = sum(block.width for block in inputs.numeric)
        network = Pooled(
            len(inputs.frequency),
            len(usual),
            numbers,
            self.n_components,
            self.depth,
            self.dropout,
            self.unit,
            self.variational,
        )
        if len(usual):
            network.decoder["codes"].bias.data = torch.from_numpy(np.log(usual / usual.sum()))
        return network

    def schedule(self, rows: int, steps: int, fewest_epochs: int, epochs: int | None) -> Schedule:
        """Unless `epochs` is set, about this many `steps` in all."""
        sized = 2 ** round(math.log2(rows / (200 if rows >= LARGE else 25)))
        batch = self.batch_size or int(np.clip(sized, 128, 1024) if rows >= LARGE else np.clip(sized, 16, 128))
        each = max(1, min(round(rows / batch), rows // 2))
        rate = self.learning_rate if self.learning_rate is not None else 3e-3 if rows >= LARGE else 1.5e-3
        epochs = epochs or int(np.clip(math.ceil(steps / each), fewest_epochs, 60))
        return Schedule(epochs, each, rate, self.weight_decay, self.l1, anneal=self.pooled)


def for_labels(labelled: int, outputs: int) -> dict[str, Any]:
    """Changes to the default recipe. The less the labels tell, the more easily reconstruction drowns them."""
    if labelled < LARGE:
        return {"reconstruction": 4.0} if labelled < FEW_LABELS else {}
    if outputs > 2:
        return {"learning_rate": 6e-3, "weight_decay": 0.2, "depth": 2, "dropout": 0.2}
    return {"learning_rate": 6e-3, "weight_decay": 0.3, "reconstruction": 0.5}


SETTINGS = [setting.name for setting in fields(Recipe)]
_PUBLISHED = Recipe(architecture="mirrored", noise=0.0, reconstruction=1.0, weight_decay=0.0, dropout=0.0)
DCMF_RECIPES = {
    "default": Recipe(),
    "paper": _PUBLISHED.changed(n_components=100, epochs=30, pretrain_epochs=0),
}
SDAE_RECIPE = _PUBLISHED.changed(activation="sigmoid", learning_rate=1e-3)
DCAE_RECIPES = {
    "default": Recipe(
        n_components=32,
        noise=0.4,
        depth=0,
        dropout=0.0,
        unit=True,
        rarity=2.0,
        weight_decay=0.5,
        learning_rate=0.015,
        fewest=6,
        targets=4000,
        capped=True,
    ),
    "paper": _PUBLISHED.changed(
        widths=[1024, 512, 256],
        activation="sigmoid",
        batch_norm=True,
        l1=5e-3,
        learning_rate=1e-4,
        batch_size=100,
        epochs=20,
        pretrain_epochs=10,
    ),
}
