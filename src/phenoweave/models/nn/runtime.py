"""Where networks run: the device, its precision, random state, and any other processes that share the work."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist

from phenoweave.errors import PhenoweaveError

T = TypeVar("T")
_alone = ContextVar("alone", default=False)


def device_named(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise PhenoweaveError(f"'{name}' is no device. Choose auto, cpu or cuda.")
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise PhenoweaveError(
            "PyTorch finds no CUDA device here. Choose cpu or auto, or install a CUDA build of torch."
        )
    return torch.device(name)


@cache
def has_bfloat16(kind: str) -> bool:
    """Only in hardware: emulated, it is slower than float32."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device.type))


def working_type(tensor: torch.Tensor) -> torch.dtype:
    """The type in which products are taken at the moment."""
    return torch.bfloat16 if torch.is_autocast_enabled(tensor.device.type) else tensor.dtype


@contextmanager
def seeded(*seed: int) -> Iterator[np.random.Generator]:
    """Seeds PyTorch without disturbing the caller's random state, and yields a matching NumPy generator."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(int(rng.integers(2**62)))
        yield rng


def place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    shared = dist.is_available() and dist.is_initialized() and not _alone.get()
    return (dist.get_rank(), dist.get_world_size()) if shared else (0, 1)


@contextmanager
def alone() -> Iterator[None]:
    """For work that one process does by itself."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


@contextmanager
def joined() -> Iterator[None]:
    """Joins the other processes that `torchrun` started, if there are any."""
    joining = int(os.environ.get("WORLD_SIZE", "1")) > 1 and not dist.is_initialized()
    if joining:
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=timedelta(days=1)
        )
    try:
        yield
    finally:
        if joining:
            dist.destroy_process_group()


def my_share(rows: np.ndarray) -> np.ndarray:
    rank, world = place()
    return rows[rank::world] if len(rows) >= 2 * world else rows


def gathered(mine: torch.Tensor, total: int) -> torch.Tensor:
    """Undoes `my_share`: every process gets all rows, in order."""
    rank, world = place()
    if len(mine) == total:
        return mine
    whole = mine.new_zeros((total, *mine.shape[1:]))
    whole[rank::world] = mine
    dist.all_reduce(whole)
    return whole


def average(tensors: list[torch.Tensor]) -> None:
    """Sets each tensor to its mean over the processes."""
    if (world := place()[1]) > 1 and tensors:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, mean in zip(tensors, (flat / world).split([tensor.numel() for tensor in tensors])):
            tensor.copy_(mean.view_as(tensor))


def agreed(value: T) -> T:
    """The first process's value, for decisions on which all must act alike."""
    box = [value]
    if place()[1] > 1:
        dist.broadcast_object_list(box)
    return box[0]
