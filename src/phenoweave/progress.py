"""Lets any layer say how far it has come. Nothing is shown unless a caller listens."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def task(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Announce a piece of work. Call the yielded function after each of its `total` steps."""
    if listener := _listener.get():
        with listener(title, total) as advance:
            yield advance
    else:
        yield lambda: None


def track(items: Iterable[T], title: str) -> Iterator[T]:
    with task(title, len(items) if isinstance(items, Sized) else None) as advance:
        for item in items:
            yield item
            advance()
