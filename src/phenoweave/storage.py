"""Versioned, atomic, checksummed files: a state is JSON for structure and safetensors for arrays. No pickle."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy.sparse as sp

from phenoweave import spilling
from phenoweave.errors import PhenoweaveError

FORMAT = 1
_MAPPED_BYTES = 2**20


class Text(str):
    """Text that is stored as a file of its own, such as LightGBM's model format."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False).encode())


def digest(content: Any) -> str:
    """A fingerprint of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(version: object, path: Path) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise PhenoweaveError(
            f"{path} has format {version}, from a newer phenoweave; this one reads up to {FORMAT}. Upgrade phenoweave."
        )


def damaged(path: Path) -> PhenoweaveError:
    return PhenoweaveError(f"{path} is damaged or incomplete. Copy it again from the original, or repeat the run.")


def save(folder: Path, name: str, state: Any, *, mapped: bool = False) -> None:
    """Write nested dicts, lists, numbers, text, arrays and sparse matrices as `name.json` and the files it names.

    The JSON file goes last and the others are named by content, so a crash leaves the earlier state whole.
    With `mapped`, which is for an empty folder, large arrays go into files that `load` leaves on disk.
    """
    arrays: dict[str, np.ndarray] = {}
    files: dict[str, str] = {}
    serial = count()

    def keep(content: bytes, suffix: str) -> str:
        checksum = hashlib.sha256(content).hexdigest()
        file = f"{name}.{checksum[:8]}.{suffix}"
        write_bytes(folder / file, content)
        files[file] = checksum
        return file

    def pack(value: Any) -> Any:
        if isinstance(value, Text):
            return {"$text": keep(value.encode(), "txt")}
        if sp.issparse(value):
            csr = value.tocsr()
            return {"$sparse": pack([csr.data, csr.indices, csr.indptr]), "shape": list(csr.shape)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
            return {"$objects": pack(value.tolist())}
        if isinstance(value, np.ndarray) and mapped and value.nbytes > _MAPPED_BYTES:
            with replacing(folder / f"{name}.{next(serial)}.npy") as scratch, scratch.open("wb") as file:
                np.save(file, value)
            return {"$mapped": scratch.name[1:].removesuffix(".part")}
        if isinstance(value, np.ndarray):
            arrays[str(len(arrays))] = np.asarray(value, order="C")
            return {"$array": str(len(arrays) - 1)}
        if isinstance(value, dict):
            return {"$dict": {key: pack(item) for key, item in value.items()}}
        if isinstance(value, list | tuple):
            return [pack(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    body = {"state": pack(state), "arrays": keep(safetensors.numpy.save(arrays), "safetensors"), "files": files}
    header = {"format": FORMAT, "sha256": digest(body)}
    write_bytes(folder / f"{name}.json", json.dumps(header | body).encode())
    for stale in folder.glob(f"{name}.????????.*"):
        if stale.name not in files:
            stale.unlink()


def exists(folder: Path, name: str) -> bool:
    return (folder / f"{name}.json").is_file()


def load(folder: Path, name: str) -> Any:
    """Read what `save` wrote, refusing a newer format and any file that has changed."""
    path = folder / f"{name}.json"
    if not path.is_file():
        raise PhenoweaveError(f"{path} is missing. Name a folder that phenoweave saved.")
    try:
        body = json.loads(path.read_bytes())
        version, checksum = body.pop("format"), body.pop("sha256")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(path) from None
    check_format(version, path)
    if checksum != digest(body):
        raise damaged(path)

    def read(file: str) -> bytes:
        source = folder / Path(file).name
        if not source.is_file() or hashlib.sha256(content := source.read_bytes()).hexdigest() != body["files"][file]:
            raise damaged(source)
        return content

    arrays = safetensors.numpy.load(read(body["arrays"]))

    def unpack(value: Any) -> Any:
        match value:
            case {"$dict": items}:
                return {key: unpack(item) for key, item in items.items()}
            case {"$array": key}:
                return arrays[key]
            case {"$mapped": file}:
                return spilling.watched(np.load(folder / Path(file).name, mmap_mode="r"))
            case {"$objects": items}:
                return np.array(unpack(items), dtype=object)
            case {"$sparse": parts, "shape": shape}:
                return sp.csr_array(tuple(unpack(parts)), shape=tuple(shape))
            case {"$text": file}:
                return Text(read(file).decode())
            case list():
                return [unpack(item) for item in value]
        return value

    return unpack(body["state"])
