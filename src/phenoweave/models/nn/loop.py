"""The one training loop: fused Adam, mixed precision, early stopping, checkpoints, and shared gradients."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from phenoweave.errors import PhenoweaveError
from phenoweave.models.nn import runtime
from phenoweave.models.nn.batches import Batch
from phenoweave.models.nn.checkpoints import Checkpoint, to_arrays, to_tensors
from phenoweave.models.nn.networks import Network
from phenoweave.models.nn.optimiser import AdamW
from phenoweave.progress import task

Epoch = Callable[[np.random.Generator], Iterable[Mapping[int, Batch]]]
_WARM_UP = 0.1


@dataclass(frozen=True)
class Schedule:
    epochs: int
    steps: int
    """In each epoch."""
    rate: float
    decay: float = 0.0
    l1: float = 0.0
    anneal: bool = True
    """Raise the rate over the first tenth of the steps, then lower it to zero."""
    stop_after: int | None = None
    """End after this epoch, with the rates of the whole schedule."""
    patient: bool = False
    """Run every epoch. At a high rate, scores wander by chance until the rate falls."""

    def rate_at(self, step: int) -> float:
        done = (step + 1) / (self.epochs * self.steps + 1)
        return self.rate * (min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)) if self.anneal else 1)

    @property
    def patience(self) -> int:
        return self.epochs if self.patient else max(3, self.epochs // 3)


class _Training:
    def __init__(self, network: Network, schedule: Schedule) -> None:
        self.network, self.schedule = network, schedule
        self.optimiser = AdamW(network.parameters(), schedule.decay, schedule.l1, 0.99 if schedule.anneal else 0.999)
        self.device = next(network.parameters()).device
        self.losses: list[float] = []
        self.scores: list[float] = []
        self.best: dict[str, np.ndarray] = {}

    def run_epoch(self, batches: Iterable[Mapping[int, Batch]]) -> None:
        """The loss stays on the device until the epoch ends."""
        self.network.train()
        total, first = torch.zeros((), device=self.device), len(self.losses) * self.schedule.steps
        for step, batch in enumerate(batches, first):
            with runtime.mixed_precision(self.device):
                loss = self.network(batch)
            loss.backward()
            self.network.finish_step()
            total += loss.detach()
            self.optimiser.step(self.schedule.rate_at(step))
        runtime.average([total, *(b for name, b in self.network.named_buffers() if "running_" in name)])
        self.losses.append(total.item() / self.schedule.steps)
        if not math.isfinite(self.losses[-1]):
            raise PhenoweaveError(
                f"Training stopped: the loss was not finite in epoch {len(self.losses)}. "
                "Lower the learning rate, or rescale very large values."
            )
        self.network.finish_epoch()

    def state(self) -> dict[str, Any]:
        moments = [to_arrays(own) for own in self.optimiser.moments]
        kept = {"losses": self.losses, "scores": self.scores, "best": self.best}
        return kept | {"network": to_arrays(self.network.state_dict()), "moments": moments}

    def restore(self, state: dict[str, Any]) -> None:
        self.losses, self.scores, self.best = state["losses"], state["scores"], state["best"]
        self.network.load_state_dict(to_tensors(state["network"]))
        self.optimiser.moments = [to_tensors(arrays, self.device) for arrays in state["moments"]]

    @property
    def best_epoch(self) -> int:
        return int(np.argmin(self.scores)) + 1 if self.scores else len(self.losses)


def train(
    network: Network, epoch: Epoch, schedule: Schedule, seed: int, title: str, score: Callable[[], float] | None = None
) -> list[float]:
    """Returns each epoch's loss up to the one whose weights are kept: the last, or that with the lowest `score`."""
    training, checkpoint = _Training(network, schedule), Checkpoint()
    if state := checkpoint.load():
        training.restore(state)
    epochs = schedule.stop_after or schedule.epochs
    with task(title, epochs - len(training.losses)) as advance:
        while (done := len(training.losses)) < epochs and done - training.best_epoch < schedule.patience:
            with runtime.seeded(seed, done, runtime.place()[0]):
                training.run_epoch(epoch(np.random.default_rng([seed, done])))
            if score:
                training.scores.append(runtime.agreed(score()))
                if training.best_epoch > done:
                    training.best = {name: array.copy() for name, array in to_arrays(network.state_dict()).items()}
            if checkpoint.is_due():
                checkpoint.save(training.state())
            advance()
    if training.best:
        network.load_state_dict(to_tensors(training.best))
    network.eval()
    return training.losses[: training.best_epoch]
