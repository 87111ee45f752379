"""The one exception for mistakes that a user can mend, and the wording that its messages share."""

import difflib
from collections.abc import Iterable


class PhenoweaveError(ValueError):
    """A fault in the user's files or settings. The message names the place and the remedy."""


class TooLittleData(PhenoweaveError):
    """The study is sound, but its cohort is too small to learn from."""


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item)[:60] for item in items]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them when none is near."""
    options = list(known)
    if near := difflib.get_close_matches(str(word)[:200], options, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Choose from: {listed(options, 30)}." if options else "There are none to choose from."
