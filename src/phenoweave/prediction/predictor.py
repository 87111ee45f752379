"""A fitted predictor: the network, the two classical models, and their blend."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from phenoweave.collection import Collection
from phenoweave.models.inputs import Inputs, Rows
from phenoweave.models.supervised import Supervised
from phenoweave.prediction.blending import Blend
from phenoweave.prediction.flat import Flat
from phenoweave.prediction.linear import Linear
from phenoweave.prediction.targets import Target
from phenoweave.prediction.trees import Trees

METHODS = ("dcmf", "lightgbm", "logistic")


def network_scores(network: Supervised, target: Target, data: Collection) -> np.ndarray:
    if target.task == "regression":
        return target.as_scores(network.predict(data))
    chances = network.predict_proba(data)
    if target.classified:
        every = np.zeros((len(chances), len(target.classes)))
        every[:, network.classes_.astype(int)] = chances
        chances = every
    return target.as_scores(chances)


@dataclass
class Predictor:
    """With few labels, each method is the mean of one model for each fold."""

    target: Target
    inputs: Inputs
    networks: list[Supervised]
    trees: list[Trees]
    linears: list[Linear]
    blends: dict[str, Blend]
    """The calibration of each method alone, and `blend`."""
    chosen: str
    threshold: float = 0.5

    def _raw(self, data: Collection, methods: list[str]) -> dict[str, np.ndarray]:
        found = {}
        if "dcmf" in methods:
            found["dcmf"] = np.mean([network_scores(network, self.target, data) for network in self.networks], 0)
        classical = {
            name: models for name, models in (("lightgbm", self.trees), ("logistic", self.linears)) if name in methods
        }
        if classical:
            rows, parts = Rows(self.inputs, data), []
            for chunk in rows.chunks():
                flat = Flat.of(rows, chunk)
                parts.append([np.mean([model.scores(flat) for model in models], 0) for models in classical.values()])
            found |= dict(zip(classical, map(np.vstack, zip(*parts))))
        return found

    def all_scores(self, data: Collection) -> dict[str, np.ndarray]:
        raw = self._raw(data, [name for blend in self.blends.values() for name in blend.weights])
        return {name: blend(raw) for name, blend in self.blends.items()}

    def scores(self, data: Collection) -> np.ndarray:
        blend = self.blends[self.chosen]
        return blend(self._raw(data, list(blend.weights)))

    def embed(self, data: Collection) -> np.ndarray:
        return self.networks[0].transform(data)

    def state(self) -> dict[str, Any]:
        """Only what the chosen method needs, and one network for the embedding."""
        used = self.blends[self.chosen].weights
        return {
            "target": asdict(self.target),
            "inputs": self.inputs.state(),
            "networks": [network.state() for network in self.networks[: None if "dcmf" in used else 1]],
            "trees": [asdict(model) for model in self.trees if "lightgbm" in used],
            "linears": [asdict(model) for model in self.linears if "logistic" in used],
            "blends": {name: asdict(blend) for name, blend in self.blends.items() if set(blend.weights) <= set(used)},
            "chosen": self.chosen,
            "threshold": self.threshold,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            Target(**state["target"]),
            Inputs.from_state(state["inputs"]),
            [Supervised.from_state(network) for network in state["networks"]],
            [Trees(**model) for model in state["trees"]],
            [Linear(**model) for model in state["linears"]],
            {name: Blend(**blend) for name, blend in state["blends"].items()},
            state["chosen"],
            state["threshold"],
        )
