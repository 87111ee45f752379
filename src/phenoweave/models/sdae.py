"""The stacked denoising autoencoder that the first paper compares with."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from phenoweave.models.neural import Neural, Trainer
from phenoweave.models.nn import runtime
from phenoweave.models.recipes import SDAE_RECIPE, SETTINGS


class SDAE(Neural):
    """Sigmoid layers that learn to restore masked inputs, as in Deep Patient, but trained end to end.

    Of a Collection it reads only the matrices of its entity.

    Args:
        widths: The encoder's layers; the last is the embedding.
        noise: The share of cells that are masked.
        entity: Whose rows are embedded; by default those of the first matrix.
        epochs: Passes over the rows.
        batch_size: Rows in a step. Left out, it grows with the data.
        learning_rate: Adam's step size.
        device: "auto", "cpu" or "cuda".
        random_state: Seeds the weights, batches and masks.
    """

    def __init__(
        self,
        widths: Sequence[int] = (500, 500, 500),
        *,
        noise: float = 0.05,
        entity: str | None = None,
        epochs: int = 20,
        batch_size: int | None = None,
        learning_rate: float = 1e-3,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.widths = widths
        self.noise = noise
        self.entity = entity
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        data, entity = self._training_data(X)
        recipe = SDAE_RECIPE.changed(**self._given(SETTINGS))
        inputs = recipe.inputs(data, entity)
        trainer = Trainer(recipe, data, inputs, False, runtime.device_named(self.device), self._seed())
        self.loss_curve_ = trainer.learn_unlabelled(np.arange(data.sizes[entity]), self.epochs, "SDAE")
        self.recipe_, self.inputs_, self.network_ = recipe, inputs, trainer.network
        return self
