"""Chooses k, and fits the model that assigns subtypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phenoweave import spec
from phenoweave.collection import Collection
from phenoweave.models import partitions
from phenoweave.models.dcae import DCAE
from phenoweave.models.nn import runtime
from phenoweave.progress import task, track
from phenoweave.subtypes import stability, structure

_SAMPLE = 5_000
_ROWS_EACH = 25


@dataclass
class Found:
    model: DCAE
    ratio: float
    curve: dict[int, tuple[float, float]]
    """The stability of each k, in the data and in shuffled data."""
    stabilities: list[float]

    @property
    def structure(self) -> bool:
        return bool(self.ratio >= structure.MARGIN)


def fit_subtypes(data: Collection, subjects: np.ndarray, settings: spec.Subtypes, seed: int, device: str) -> Found:
    # A person's episodes resemble each other, which is no sign of subtypes.
    once = np.sort(np.unique(subjects, return_index=True)[1])
    some = data.take(once[partitions.sample(len(once), _SAMPLE, seed)])
    with task("Testing for structure"):
        ratio = structure.structure_ratio(some, seed)
    epochs: dict[str, Any] = (
        {"epochs": settings.epochs, "pretrain_epochs": settings.epochs} if settings.recipe == "paper" else {}
    )
    pretrained = DCAE(1, recipe=settings.recipe, device=device, random_state=seed, **epochs).pretrain(data)
    k, curve = settings.k, {}
    if k == "auto":
        real, chance = pretrained.transform(some), pretrained.transform(structure.shuffled(some, seed))
        options = range(2, min(stability.MOST_SUBTYPES, len(some) // _ROWS_EACH) + 1)
        curve = {
            n: (stability.stability(real, n, seed), stability.stability(chance, n, seed))
            for n in track(options, "Choosing k")
        }
        k = runtime.agreed(stability.choose_k(curve) if ratio >= structure.MARGIN else 1)
    model = pretrained.clustered(data, n_clusters=k)
    stabilities = (
        stability.each_stability(model.transform(some), model.predict(some), k, seed)
        if 1 < k <= len(some)
        else [np.nan] * k
    )
    return Found(model, ratio, curve, stabilities)
