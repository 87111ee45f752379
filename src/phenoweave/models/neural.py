"""The part of DCMF, its supervised forms and SDAE that builds and trains a collective network."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from phenoweave.collection import Collection
from phenoweave.models.base import Estimator
from phenoweave.models.feeding import Feed
from phenoweave.models.inputs import Inputs, Rows
from phenoweave.models.nn import runtime
from phenoweave.models.nn.batches import Batch
from phenoweave.models.nn.checkpoints import to_arrays, to_tensors
from phenoweave.models.nn.loop import Schedule, train
from phenoweave.models.nn.networks import Collective, Head, Term
from phenoweave.models.recipes import Recipe

_PRETRAINING_STEPS = 4000
_MOST_EPOCH_ROWS = 250_000


def encoder_state(module: nn.Module) -> dict[str, np.ndarray]:
    return to_arrays({name: tensor for name, tensor in module.state_dict().items() if "decoder." not in name})


class Trainer:
    """Trains the first entity's autoencoder or, for a `collective` fit, every entity's and their factorization."""

    def __init__(
        self, recipe: Recipe, data: Collection, inputs: Inputs, collective: bool, device: torch.device, seed: int
    ) -> None:
        self.recipe, self.seed = recipe, runtime.agreed(seed)
        self.entities = [inputs.entity, *(name for name in data.sizes if collective and name != inputs.entity)]
        self.inputs = [inputs, *(Inputs.plain(data, name) for name in self.entities[1:])]
        self.feeds = [recipe.feed(Rows(own, data), device) for own in self.inputs]
        terms = [
            Term(i, part, self.entities.index(block.entity), 0.5)
            for i, own in enumerate(self.inputs if collective else [])
            for part, block in enumerate(own.blocks)
        ]
        # A matrix between an entity and itself has one side here, whose gradient stands for both.
        terms += [term for term in terms if term.entity == term.other]
        with runtime.seeded(self.seed):
            autoencoders = [recipe.autoencoder(own) for own in self.inputs]
        sizes = [data.sizes[name] for name in self.entities]
        self.network = Collective(autoencoders, None, terms, sizes, recipe.reconstruction, recipe.dropout).to(device)

    def run(
        self, rows: np.ndarray, schedule: Schedule, title: str, score: Any = None, most: int | None = None
    ) -> list[float]:
        network = self.network.eval()
        for i in {term.other for term in network.terms}:
            network.latest(i).copy_(torch.from_numpy(self.feeds[i].apply(network.entities[i], shared=True)))
        every = [rows, *(np.arange(len(feed.rows)) for feed in self.feeds[1:])]

        def epoch(rng: np.random.Generator) -> Iterator[Mapping[int, Batch]]:
            streams = [feed.epoch(own, schedule.steps, rng, most) for feed, own in zip(self.feeds, every)]
            return (dict(enumerate(batches)) for batches in zip(*streams))

        return train(network, epoch, schedule, self.seed, title, score)

    def learn_unlabelled(
        self, rows: np.ndarray, epochs: int | None, title: str, steps: int = _PRETRAINING_STEPS
    ) -> list[float]:
        """Left to itself, a pooled network sees a new sample of a very large entity in each epoch."""
        most = _MOST_EPOCH_ROWS if self.recipe.pooled and epochs is None else None
        schedule = self.recipe.schedule(len(rows[:most]), steps, 2, epochs)
        if self.recipe.pooled and self.recipe.learning_rate is None:
            schedule = replace(schedule, rate=5e-3)
        weight, self.network.weight = self.network.weight, 1.0
        losses = self.run(rows, schedule, title, most=most)
        self.network.weight = weight
        return losses

    def pretrain_autoencoders(self, rows: np.ndarray, epochs: int | None) -> None:
        terms, self.network.terms = self.network.terms, []
        self.learn_unlabelled(rows, epochs, "Pretraining")
        self.network.terms = terms


class Neural(Estimator):
    device: str
    recipe_: Recipe
    network_: Collective

    @property
    def _n_features_out(self) -> int:
        return int(self.network_.entities[0].size)  # type: ignore[arg-type]

    def _feed(self, X: Any) -> Feed:
        rows, device = self._rows(X), runtime.device_named(self.device)
        self.network_.to(device).eval()
        return Feed(rows, device)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's embedding."""
        return self._feed(X).apply(self.network_.entities[0])

    def _learned(self) -> dict[str, Any]:
        head = self.network_.head
        top = head and {"task": head.task, "outputs": head.layer.out_features, "weights": encoder_state(head)}
        return {"recipe": asdict(self.recipe_), "encoder": encoder_state(self.network_.entities[0]), "head": top}

    def _restore(self, learned: dict[str, Any]) -> None:
        self.recipe_, head = Recipe(**learned["recipe"]), None
        with runtime.seeded(0):
            autoencoder = self.recipe_.autoencoder(self.inputs_)
            if top := learned["head"]:
                head = Head(autoencoder.size, top["outputs"], top["task"])
                head.load_state_dict(to_tensors(top["weights"]))
        autoencoder.decoder.clear()
        autoencoder.load_state_dict(to_tensors(learned["encoder"]))
        self.network_ = Collective([autoencoder], head, [], [], 0.0, 0.0).eval()
