"""Longest-match search for phrases. It runs on tokens, so word boundaries, case and plurals need no more thought."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phenoweave.notes.tokens import BREAK, Tokens, tokenise

_CHUNK = 20_000


class Matches(NamedTuple):
    """Each match's phrase, first token, and the token after its last."""

    phrase: np.ndarray
    start: np.ndarray
    end: np.ndarray


class Phrases:
    """A trie with a sorted array for each depth, so that building and searching are a few array operations a word.

    Of two phrases with the same tokens, the first is reported.
    """

    def __init__(self, phrases: Sequence[str]) -> None:
        self._ids: dict[str, int] = {BREAK: 0}
        chunks = (tokenise(phrases[first : first + _CHUNK]) for first in range(0, max(len(phrases), 1), _CHUNK))
        ids = np.concatenate(
            [
                np.array([self._ids.setdefault(stem, len(self._ids)) for stem in chunk.stems], np.int64)[chunk.index]
                for chunk in chunks
            ]
        )
        at = np.append(0, np.flatnonzero(ids == 0) + 1)[:-1]
        phrase, node = np.arange(len(at)), np.zeros(len(at), np.int64)
        self._levels: list[tuple[np.ndarray, np.ndarray]] = []
        while (going := ids[at] > 0).any():
            at, phrase = at[going] + 1, phrase[going]
            steps, node = np.unique(node[going] * len(self._ids) + ids[at - 1], return_inverse=True)
            ending, whole = np.full(len(steps), len(phrases)), ids[at] == 0
            np.minimum.at(ending, node[whole], phrase[whole])
            self._levels.append((steps, np.where(ending < len(phrases), ending, -1)))

    def find(self, tokens: Tokens, hidden: Matches | None = None) -> Matches:
        """From the left, the longest phrase at each place. No match touches the tokens of `hidden`."""
        ids = np.array([self._ids.get(stem, 0) for stem in tokens.stems], np.int64)[tokens.index]
        if hidden:
            depth = np.bincount(hidden.start, minlength=len(ids)) - np.bincount(hidden.end, minlength=len(ids))
            ids[np.cumsum(depth) > 0] = 0
        start, phrase, length = np.flatnonzero(ids), np.full(len(ids), -1), np.zeros(len(ids), np.int64)
        node = np.zeros(len(start), np.int64)
        for words, (steps, ending) in enumerate(self._levels):
            wanted = node * len(self._ids) + ids[start + words]
            node = np.minimum(np.searchsorted(steps, wanted), len(steps) - 1)
            start, node = start[steps[node] == wanted], node[steps[node] == wanted]
            whole = ending[node] >= 0
            phrase[start[whole]], length[start[whole]] = ending[node[whole]], words + 1
        candidates, kept, free = np.flatnonzero(length), [], 0
        for first, size in zip(candidates.tolist(), length[candidates].tolist()):
            if first >= free:
                kept.append(first)
                free = first + size
        start = np.array(kept, np.int64)
        return Matches(phrase[start], start, start + length[start])
