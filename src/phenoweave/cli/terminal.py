"""What the commands print: tables on stdout, and progress bars on stderr when that is a terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from phenoweave import progress


def say(text: str, error: bool = False) -> None:
    """Control characters from the data never reach the terminal."""
    stream = sys.stderr if error else sys.stdout
    safe = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
    print(safe.encode(stream.encoding or "utf-8", "replace").decode(stream.encoding or "utf-8"), file=stream)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    if not (rows := list(rows)):
        return
    texts = [
        [
            f"{cell:,}" if isinstance(cell, int) else f"{cell:.3f}" if isinstance(cell, float) else str(cell)
            for cell in row
        ]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*texts)]
    numeric = [any(isinstance(cell, int | float) for cell in column) for column in zip(*rows)]
    lines = (
        "  ".join(cell.rjust(w) if right else cell.ljust(w) for cell, w, right in zip(row, widths, numeric))
        for row in texts
    )
    say("\n".join([title, *(f"  {line}".rstrip() for line in lines), ""]))


@contextmanager
def progress_bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )

    @contextmanager
    def listener(title: str, total: int | None) -> Iterator[Callable[[], None]]:
        task = bars.add_task("  " * len(bars.tasks) + title, total=total)
        bars.start()
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()

    with progress.listening(listener):
        yield
