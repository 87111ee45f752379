"""Deep collective matrix factorization."""

from typing import Any, Self

import numpy as np

from phenoweave.collection import Collection
from phenoweave.errors import PhenoweaveError
from phenoweave.models.factors import outwards
from phenoweave.models.inputs import Inputs
from phenoweave.models.neural import Neural, Trainer
from phenoweave.models.nn import runtime
from phenoweave.models.recipes import DCMF_RECIPES, SETTINGS

_COLLECTIVE_STEPS = 25


class DeepFactorization(Neural):
    """The settings of DCMF and of its supervised forms. One that is left out comes from the recipe.

    Args:
        n_components: The size of the embedding: 128, or the paper's 100.
        recipe: "default", or "paper" for one mirrored autoencoder for each entity and squared errors throughout.
        entity: Whose rows are labelled and embedded; by default those of the first matrix.
        architecture: "pooled" or "mirrored", the shapes of the two recipes.
        noise: The share of inputs that are masked. Above 0, the paper's autoencoders become denoising ones.
        variational: Make the autoencoders variational.
        reconstruction: The weight of the reconstruction and factorization losses against that of the labels.
        depth: Residual blocks of a pooled network.
        max_width: The widest layer of a mirrored one.
        dropout: In the residual blocks and before the head.
        epochs: The most passes over the rows.
        pretrain_epochs: Passes without labels or factorization, before the others. By default there are some only
            where most rows have no label.
        batch_size: Rows in a step. Left out, it grows with the data.
        learning_rate: Adam's highest step size.
        weight_decay: Decoupled, as in AdamW.
        validation_fraction: The share of labelled rows that is held out to stop early, where there are 200 or more.
        device: "auto", "cpu" or "cuda".
        random_state: Seeds the weights, batches and masks.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        recipe: str = "default",
        entity: str | None = None,
        architecture: str | None = None,
        noise: float | None = None,
        variational: bool = False,
        reconstruction: float | None = None,
        depth: int | None = None,
        max_width: int | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        pretrain_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        validation_fraction: float = 0.1,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.recipe = recipe
        self.entity = entity
        self.architecture = architecture
        self.noise = noise
        self.variational = variational
        self.reconstruction = reconstruction
        self.depth = depth
        self.max_width = max_width
        self.dropout = dropout
        self.epochs = epochs
        self.pretrain_epochs = pretrain_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.validation_fraction = validation_fraction
        self.device = device
        self.random_state = random_state

    def _trainer(self, data: Collection, entity: str, inputs: Inputs | None = None, **suited: Any) -> Trainer:
        """The `suited` settings change a pooled network's recipe, and the user's own change both."""
        recipe = DCMF_RECIPES[self.recipe].changed(**self._given(SETTINGS))
        recipe = recipe.changed(**suited | self._given(SETTINGS)) if recipe.pooled else recipe
        if not recipe.pooled and recipe.batch_size is None:
            # Every step updates a weight for each row in the other entities' encoders, so an epoch takes few steps.
            recipe = recipe.changed(batch_size=max(16, data.sizes[entity] // _COLLECTIVE_STEPS))
        device = runtime.device_named(self.device)
        return Trainer(recipe, data, inputs or recipe.inputs(data, entity), not recipe.pooled, device, self._seed())

    def _keep(self, trainer: Trainer) -> None:
        """The other entities' encoders have a weight for each training row, so only their output is kept."""
        network = trainer.network.eval()
        others = zip(trainer.entities[1:], trainer.feeds[1:], network.entities[1:])
        self._others = {name: feed.apply(autoencoder, shared=True) for name, feed, autoencoder in others}
        self.recipe_, self.inputs_, self.network_ = trainer.recipe, trainer.inputs[0], network.first_only()

    def embeddings(self, X: Collection) -> dict[str, np.ndarray]:
        """Every entity's embedding, in the order of `X.ids`, for the collection that the model was fitted on.

        Under the paper's recipe these are the autoencoders' bottlenecks. Otherwise, and after `load`, the other
        entities get the least-squares factors that go with the embedded one's.
        """
        data = self._as_collection(X, fitting=False)
        others = getattr(self, "_others", {})
        if any(data.sizes.get(name, len(codes)) != len(codes) for name, codes in others.items()):
            raise PhenoweaveError(
                "This is not the collection that the model was fitted on. Use `transform` for new rows."
            )
        return outwards(data, others | {self.inputs_.entity: np.asarray(self.transform(X))})


class DCMF(DeepFactorization):
    """Embeds the rows of any collection of matrices, without labels. See `DeepFactorization` for the settings."""

    def fit(self, X: Any, y: Any = None) -> Self:
        data, entity = self._training_data(X)
        trainer, rows = self._trainer(data, entity), np.arange(data.sizes[entity])
        if trainer.recipe.pretrain_epochs:
            trainer.pretrain_autoencoders(rows, trainer.recipe.pretrain_epochs)
        self.loss_curve_ = trainer.learn_unlabelled(rows, trainer.recipe.epochs, "DCMF")
        self._keep(trainer)
        return self
