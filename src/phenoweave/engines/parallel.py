"""An ordered, streaming map over every core that stays in this process while the job is small."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")
SECONDS_ALONE = 2.0
_held: list[Callable[[Any], Any]] = []


def _hold(function: Callable[[Any], Any]) -> None:
    _held.append(function)


def _call(item: Any) -> Any:
    return _held[-1](item)


def mapped(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    remaining = iter(items)
    spent = 0.0
    for item in remaining:
        if spent > SECONDS_ALONE:
            yield from _in_workers(function, chain([item], remaining))
            return
        began = time.perf_counter()
        result = function(item)
        spent += time.perf_counter() - began
        yield result


def _in_workers(function: Callable[[T], U], items: Iterator[T]) -> Iterator[U]:
    """Loky's workers, unlike those of multiprocessing, do not run the caller's script again."""
    from joblib.externals import loky

    workers = loky.cpu_count()
    if workers == 1:
        yield from map(function, items)
        return
    with loky.ProcessPoolExecutor(workers, initializer=_hold, initargs=(function,)) as pool:
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(pool.submit(_call, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
