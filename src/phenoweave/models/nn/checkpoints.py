"""Lets an interrupted run go on from its last saved epoch. Trainings are told apart by their order."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from phenoweave import storage
from phenoweave.errors import PhenoweaveError
from phenoweave.models.nn import runtime

SECONDS_BETWEEN = 5.0
_current: ContextVar[tuple[Path, Iterator[int]] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    token = _current.set((folder, count()))
    try:
        yield
    finally:
        _current.reset(token)


def to_arrays(tensors: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: dict[str, np.ndarray], device: torch.device | None = None) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


class Checkpoint:
    def __init__(self) -> None:
        self._folder: Path | None
        self._folder, serial = _current.get() or (None, count())
        self._name, self._saved, self._took = f"training{next(serial)}", time.monotonic(), 0.0

    def load(self) -> dict[str, Any] | None:
        """A checkpoint that is missing or damaged only means starting over."""
        try:
            return storage.load(self._folder, self._name) if self._folder else None
        except PhenoweaveError:
            return None

    def is_due(self) -> bool:
        """Saving takes no more than a twentieth of the time."""
        waited = time.monotonic() - self._saved
        return (
            self._folder is not None and runtime.place()[0] == 0 and waited >= SECONDS_BETWEEN * max(1, 4 * self._took)
        )

    def save(self, state: dict[str, Any]) -> None:
        assert self._folder
        began = time.monotonic()
        storage.save(self._folder, self._name, state)
        self._saved = time.monotonic()
        self._took = self._saved - began
