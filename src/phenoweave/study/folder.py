"""A run is built in a hidden folder beside its destination and moved there whole, so nobody sees half of one."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from phenoweave.errors import PhenoweaveError

MANIFEST = "manifest.json"
_OURS = {MANIFEST, "report.html", "results.json", "study.yaml", "model", "private"}


def _beside(out: Path, ending: str) -> Path:
    return out.with_name(f".{out.name}.{ending}")


def destination(out: str | Path | None) -> Path:
    """The folder that was asked for, or else a private one that goes when Python exits."""
    if out is not None:
        return Path(out)
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="phenoweave-"), ignore_errors=True)
    return Path(folder, "run")


def stages_of(run: Path) -> Path:
    return run / "private" / "stages"


def finished(out: Path) -> Path:
    """Where a finished run is. One that was killed between the two moves of an overwrite is still beside its place."""
    previous = _beside(out.absolute(), "previous")
    return previous if not out.exists() and (previous / MANIFEST).is_file() else out


def _check_free(out: Path, overwrite: bool) -> None:
    if (out / MANIFEST).is_file() and (out / "results.json").is_file():
        if not overwrite:
            raise PhenoweaveError(f"{out} holds a finished run. Choose another folder, or add --overwrite.")
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise PhenoweaveError(f"{out} is not empty and is not a run. Choose a new folder.")


def _link_or_copy(source: str, target: str) -> None:
    """Stage files are only ever replaced, never changed, so two runs can share one."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _settle(out: Path) -> None:
    """Finish or undo an overwrite: the user's own files move to the new run before the old one goes."""
    previous = _beside(out, "previous")
    if previous.exists() and not out.exists():
        previous.rename(out)
    elif previous.exists():
        for path in previous.iterdir():
            if path.name not in _OURS and not (out / path.name).exists():
                path.rename(out / path.name)
        shutil.rmtree(previous)


def _prepare(work: Path, out: Path) -> None:
    work.mkdir(mode=0o700, exist_ok=True)
    (work / "private").mkdir(mode=0o700, exist_ok=True)
    for path in (*work.iterdir(), *(work / "private").iterdir()):
        if path.name not in ("private", "stages"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    if stages_of(out).is_dir() and not stages_of(work).exists():
        shutil.copytree(stages_of(out), work / "private" / "copying", copy_function=_link_or_copy)
        (work / "private" / "copying").rename(stages_of(work))


def _publish(work: Path, out: Path) -> None:
    for path in (work / "private").rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    work.chmod((work / MANIFEST).stat().st_mode & 0o777 | 0o700 | (work / MANIFEST).stat().st_mode >> 2 & 0o011)
    if out.exists():
        out.rename(_beside(out, "previous"))
    work.rename(out)
    _settle(out)


@contextmanager
def building(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields the folder to fill. It outlives an interruption, to be resumed, but not a first attempt's bad input."""
    out = out.resolve()
    if out == Path.cwd() or out in Path.cwd().parents:
        raise PhenoweaveError(f"{out} is the folder that you are working in. Name a new folder inside it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    lock, work = FileLock(_beside(out, "lock"), timeout=0), _beside(out, "partial")
    try:
        lock.acquire()
    except Timeout:
        raise PhenoweaveError(f"Another run is writing to {out}. Wait for it, or choose another folder.") from None
    resuming = work.exists()
    try:
        _settle(out)
        _check_free(out, overwrite)
        _prepare(work, out)
        yield work
        _publish(work, out)
    except PhenoweaveError:
        if not resuming:
            shutil.rmtree(work, ignore_errors=True)
        raise
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
