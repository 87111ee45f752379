"""Longest-match search for phrases. It runs on tokens, so word boundaries, case and plurals need no more thought."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, MatchKind

from phenoweave.notes.tokens import BREAK, Tokens, tokenise

_WIDTH = 4


class Matches(NamedTuple):
    """Each match's phrase, first token, and the token after its last."""

    phrase: np.ndarray
    start: np.ndarray
    end: np.ndarray


def _symbols(ids: np.ndarray) -> bytes:
    """Four bytes for each token. Only the first has its top bit set, so no match can start inside a token."""
    ids = ids.astype(np.uint32)
    return (
        (0x80 | ids & 0x7F | (ids << 1) & 0x7F00 | (ids << 2) & 0x7F0000 | (ids << 3) & 0x7F000000)
        .astype("<u4")
        .tobytes()
    )


class Phrases:
    """Of two phrases with the same tokens, the first is reported."""

    def __init__(self, phrases: Sequence[str]) -> None:
        tokens = tokenise(phrases)
        self._ids: dict[str, int] = {}
        ids = [self._ids.setdefault(stem, len(self._ids) + 1) for stem in tokens.stems]
        symbols = _symbols(np.array(ids, np.uint32)[tokens.index])
        ends = np.flatnonzero(tokens.among(frozenset(BREAK)))
        starts = np.append(0, ends + 1)[:-1]
        self._places = np.flatnonzero(ends > starts)
        bounds = zip((starts[self._places] * _WIDTH).tolist(), (ends[self._places] * _WIDTH).tolist())
        self._search = BytesAhoCorasick([symbols[a:b] for a, b in bounds], matchkind=MatchKind.LeftmostLongest)

    def find(self, tokens: Tokens, hidden: Matches | None = None) -> Matches:
        """No match touches the tokens of `hidden`."""
        ids = np.array([self._ids.get(stem, 0) for stem in tokens.stems], np.uint32)[tokens.index]
        if hidden:
            depth = np.bincount(hidden.start, minlength=len(ids)) - np.bincount(hidden.end, minlength=len(ids))
            ids[np.cumsum(depth) > 0] = 0
        found = self._search.find_matches_as_indexes(_symbols(ids))
        pattern, start, end = np.fromiter(chain.from_iterable(found), np.int64, 3 * len(found)).reshape(-1, 3).T
        return Matches(self._places[pattern], start // _WIDTH, end // _WIDTH)
