"""Counts the words, two-word phrases and word beginnings of notes.

A beginning such as `cyst-` pools words that are each too rare to be kept in a model.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenoweave.notes.mentions import in_batches
from phenoweave.notes.tokens import tokenise

SCHEMA = pa.schema([("note", pa.int64()), ("word", pa.string()), ("uses", pa.int64())])
_GRAMMAR = (
    "an and are as at be by for from had has have he her his in is it of on or she that the then this to was were with"
)
_BEGINNINGS = (4, 6)
_STOP = frozenset(_GRAMMAR.split())


def _counts(notes: np.ndarray, texts: list[str]) -> pa.RecordBatch:
    tokens = tokenise(texts)
    size = len(tokens.words) + 1
    usable = np.array([1 < len(w) < 40 and w.isalpha() and w not in _STOP for w in tokens.words], bool)[tokens.index]
    single, paired = np.flatnonzero(usable), np.flatnonzero(usable[:-1] & usable[1:])
    index = tokens.index.astype(np.int64)
    grams, gram = np.unique(
        np.append(index[single] * size, index[paired] * size + index[paired + 1] + 1), return_inverse=True
    )
    cells, uses = np.unique(tokens.text_of(np.append(single, paired)) * len(grams) + gram, return_counts=True)
    second = ["", *(f" {word}" for word in tokens.words)]
    names = pa.array([tokens.words[g // size] + second[g % size] for g in grams.tolist()], pa.string())
    text, gram = np.divmod(cells, max(len(grams), 1))
    batches = [pa.record_batch([notes[text], names.take(gram), uses], schema=SCHEMA)]
    for length in _BEGINNINGS:
        long = pc.and_(grams % size == 0, pc.greater(pc.utf8_length(names), length)).take(gram)
        beginnings = pc.binary_join_element_wise(pc.utf8_slice_codeunits(names, 0, length), "-", "")
        batches.append(pa.record_batch([notes[text], beginnings.take(gram), uses], schema=SCHEMA).filter(long))
    return pa.concat_batches(batches)


def count_words(notes: pa.RecordBatch) -> pa.RecordBatch:
    """For an engine's `map`: notes with an id and a text in. Anything with a digit is left out."""
    ids = notes.column(0).to_numpy()
    return pa.concat_batches([_counts(ids[first:], texts) for first, texts in in_batches(notes.column(1).to_pylist())])
