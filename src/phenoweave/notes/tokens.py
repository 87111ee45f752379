"""Splits many texts into tokens at once, as arrays. Matching, context and word counts all start here."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

_SPACE, _WORD, _MARK, _APOSTROPHE = range(4)
_PLACEHOLDER = re.compile(r"\[\*\*[^\]]{0,200}\*\*\]|\*\*[A-Z-]{2,20}(?:\[[^\]]{0,200}\])?(?![\w *]*\*\*)")
_NEVER_PLURAL = frozenset({"aids", "ards", "sids", "lens", "news", "does", "pcos"})
BREAK = "\x1e"
"""The token between two texts."""


@cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each character: its class, its lower case without accents, and whether it is a capital."""
    characters = ["?" if 0xD800 <= point < 0xE000 else chr(point) for point in range(0x10000)]
    classes = np.array([_WORD if c.isalnum() else _SPACE if c.isspace() else _MARK for c in characters], np.uint8)
    folded = np.arange(0x10000, dtype=np.uint32)
    for point in (*range(0x2000), *range(0xFF00, 0xFF60)):
        plain = [c for c in unicodedata.normalize("NFKD", characters[point].lower()) if not unicodedata.combining(c)]
        folded[point] = ord(plain[0]) if len(plain) == 1 else point
    classes[[ord("_")]], classes[[ord(BREAK)]], classes[[0]] = _WORD, _MARK, _SPACE
    classes[[ord("'"), 0x2019, *range(0x300, 0x370)]] = _APOSTROPHE
    return classes, folded, np.array([c.isupper() for c in characters])


def singular(word: str) -> str:
    """One form for a word and its regular plural. It need not be a word itself."""
    if len(word) < 4 or word in _NEVER_PLURAL:
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith("sis"):
        return word[:-2]
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    return word[:-1] if word.endswith(("se", "xe", "ze", "che", "she")) and len(word) > 3 else word


@dataclass
class Tokens:
    """Words and punctuation marks. Positions count characters in the texts laid end to end."""

    words: list[str]
    """The distinct tokens, in lower case."""
    index: np.ndarray
    """Each token's place in `words`."""
    start: np.ndarray
    end: np.ndarray
    capital: np.ndarray
    """Whether each token begins with a capital."""
    newlines: np.ndarray
    """The position of each line break."""
    offsets: np.ndarray
    """Where each text begins."""

    @cached_property
    def stems(self) -> list[str]:
        return [singular(word) for word in self.words]

    def text_of(self, tokens: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.offsets, self.start[tokens], side="right") - 1

    def among(self, words: frozenset[str]) -> np.ndarray:
        return np.fromiter((word in words for word in self.words), bool, len(self.words))[self.index]


def tokenise(texts: Sequence[str]) -> Tokens:
    """A hyphen inside a word is a space, an apostrophe is nothing, and a de-identification placeholder is `___`."""
    joined = BREAK.join([*(text.replace(BREAK, " ") for text in texts), ""])
    if "**" in joined:
        joined = _PLACEHOLDER.sub(lambda found: re.sub(f"[^{BREAK}]", "_", found[0]), joined)
    points = np.frombuffer(f" {joined} ".encode("utf-32-le", "replace"), np.uint32)
    points = np.where(points > 0xFFFF, 0xFFFD, points)
    table, folded, capitals = _tables()
    classes = table[points]
    word = classes == _WORD
    inside = np.zeros(len(points), bool)
    inside[1:-1] = word[:-2] & word[2:]
    mark = (classes == _MARK) & ~(inside & (points == ord("-")))
    body = word | (inside & (classes == _APOSTROPHE))
    start = np.flatnonzero((body[1:] & ~body[:-1]) | mark[1:]) + 1
    end = np.flatnonzero((body[:-1] & ~body[1:]) | mark[:-1]) + 1
    kept = word | mark
    bounds = np.append(np.cumsum(kept)[start] - 1, kept.sum()) * 4
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(folded[points[kept]])]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(start), buffers).dictionary_encode()
    return Tokens(
        words=[word.decode("utf-32-le") for word in encoded.dictionary.to_pylist()],
        index=np.from_dlpack(encoded.indices) if len(start) else start,
        start=start - 1,
        end=end - 1,
        capital=capitals[points[start]],
        newlines=np.flatnonzero(points == 10) - 1,
        offsets=np.cumsum([0, *(len(text) + 1 for text in texts)]),
    )
