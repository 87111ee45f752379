"""Stages that are timed, and kept on disk under a key, so that a later attempt or run can reuse them."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from phenoweave import spilling, storage
from phenoweave.errors import PhenoweaveError
from phenoweave.progress import task
from phenoweave.study.folder import stages_of

_MOST_MAPPED = 2**30


class Stages:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.log: list[dict[str, Any]] = []

    @contextmanager
    def timed(self, name: str) -> Iterator[dict[str, Any]]:
        process, done, began = psutil.Process(), threading.Event(), time.perf_counter()
        entry: dict[str, Any] = {"stage": name, "reused": False, "peak_megabytes": 0}

        def watch() -> None:
            while True:
                memory = process.memory_info()
                entry["peak_megabytes"] = max(entry["peak_megabytes"], memory.rss // 2**20)
                # Only Linux tells how much of that is mapped files.
                if getattr(memory, "shared", 0) > _MOST_MAPPED:
                    spilling.release()
                if done.wait(0.1):
                    return

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            with task(name.capitalize()), spilling.into(self.work / "private"):
                yield entry
        finally:
            done.set()
            watcher.join()
        self.log.append(entry | {"seconds": round(time.perf_counter() - began, 2)})

    def folder(self, name: str, key: Any) -> Path:
        return stages_of(self.work) / f"{name}-{storage.digest([version('phenoweave'), key])[:16]}"

    def found(self, folder: Path) -> Any:
        """What a finished stage saved, or None."""
        try:
            return storage.load(folder, "stage")
        except (PhenoweaveError, OSError, ValueError):
            return None

    def clear_others(self, folder: Path) -> None:
        for other in folder.parent.glob(f"{folder.name.rpartition('-')[0]}-*"):
            if other != folder:
                shutil.rmtree(other)

    def cached(self, name: str, key: Any, compute: Callable[[], Any]) -> Any:
        """A stage of model fitting, which also resumes by epoch. Every process of a shared run must call it."""
        from phenoweave.models.nn import checkpoints, runtime

        folder, first = self.folder(name, key), runtime.place()[0] == 0
        with self.timed(name) as entry:
            entry["reused"] = runtime.agreed(first and self.found(folder) is not None)
            if not entry["reused"]:
                if first:
                    self.clear_others(folder)
                with checkpoints.kept_in(folder / "epochs"):
                    state = compute()
                if first:
                    storage.save(folder, "stage", state)
            if not first:
                return None
            shutil.rmtree(folder / "epochs", ignore_errors=True)
            return self.found(folder)

    def keep_only(self, names: set[str]) -> None:
        for folder in stages_of(self.work).iterdir():
            if folder.name.rpartition("-")[0] not in names:
                shutil.rmtree(folder)
