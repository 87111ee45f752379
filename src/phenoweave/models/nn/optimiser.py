"""Fused AdamW with an L1 term, on gradients that are averaged over the processes.

It calls PyTorch's function and not its class. The class imports PyTorch's compiler, which takes a second and keeps the
process group alive, whose threads can then abort Python as it exits.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from phenoweave.models.nn import runtime


class AdamW:
    """Decay and L1 leave biases and scales alone."""

    def __init__(self, parameters: Iterable[Tensor], decay: float, l1: float, memory: float) -> None:
        self.parameters, self.decay, self.l1, self.memory = list(parameters), decay, l1, memory
        self.moments = [
            {"mean": torch.zeros_like(p), "square": torch.zeros_like(p), "steps": torch.zeros((), device=p.device)}
            for p in self.parameters
        ]
        self._signs = self.parameters[0].new_empty(max(p.numel() for p in self.parameters) if l1 else 0)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses the gradients up."""
        used = [(p, p.grad, own) for p, own in zip(self.parameters, self.moments) if p.grad is not None]
        runtime.average([gradient for _, gradient, _ in used])
        for p, gradient, _ in used:
            if self.l1 and p.ndim > 1:
                gradient.add_(torch.sign(p, out=self._signs[: p.numel()].view_as(p)), alpha=self.l1)
            p.grad = None
        for weights in (True, False):
            group = [
                (p, gradient, own["mean"], own["square"], own["steps"])
                for p, gradient, own in used
                if (p.ndim > 1) == weights
            ]
            if group:
                values, gradients, means, squares, steps = map(list, zip(*group))
                adamw(
                    values,
                    gradients,
                    means,
                    squares,
                    [],
                    steps,
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=self.memory,
                    lr=rate,
                    weight_decay=self.decay * weights,
                    eps=1e-8,
                    maximize=False,
                )
