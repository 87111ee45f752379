"""Finds terms in texts, with the context of each mention."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from phenoweave.engines.parallel import mapped
from phenoweave.errors import PhenoweaveError
from phenoweave.notes import MAX_NOTE
from phenoweave.notes.context import contexts
from phenoweave.notes.cues import CONTEXTS
from phenoweave.notes.phrases import Phrases
from phenoweave.notes.tokens import tokenise

_BATCH_CHARACTERS = 500_000


def in_batches(texts: Iterable[Any]) -> Iterator[tuple[int, list[str]]]:
    """Runs of texts that are quick to handle together, each with the position of its first. Missing ones are empty."""
    batch: list[str] = []
    done = size = 0
    for text in texts:
        text = text.as_py() if isinstance(text, pa.Scalar) else text
        if not isinstance(text, str):
            if text is not None and str(text) not in ("nan", "<NA>"):
                raise PhenoweaveError(f"Text {done + len(batch)} is a {type(text).__name__}. Pass strings.")
            text = ""
        if len(text) > MAX_NOTE:
            raise PhenoweaveError(f"Text {done + len(batch)} has over {MAX_NOTE:,} characters. Split it.")
        batch.append(text)
        size += len(text) + 1
        if size > _BATCH_CHARACTERS:
            yield done, batch
            done, batch, size = done + len(batch), [], 0
    yield done, batch


class Tagger:
    """Travels to other processes as its list of terms."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = terms

    def __reduce__(self) -> tuple[type, tuple[Sequence[str]]]:
        return Tagger, (self.terms,)

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.terms)

    def __call__(self, batch: tuple[int, list[str]]) -> dict[str, np.ndarray]:
        first, texts = batch
        tokens = tokenise(texts)
        found = self.phrases.find(tokens)
        text = tokens.text_of(found.start)
        return {
            "document": text + first,
            "term": found.phrase,
            "start": tokens.start[found.start] - tokens.offsets[text],
            "end": tokens.end[found.end - 1] - tokens.offsets[text],
        } | contexts(tokens, found)


class NoteTagger:
    """For an engine's `map`: notes with an id and a text in, a row for each mention out."""

    SCHEMA = pa.schema([("note", pa.int64()), ("term", pa.int64()), *((name, pa.bool_()) for name in CONTEXTS)])
    AFFIRMED = f"NOT ({' OR '.join(CONTEXTS)})"

    def __init__(self, terms: Sequence[str]) -> None:
        self.tagger = Tagger(terms)

    def __call__(self, notes: pa.RecordBatch) -> pa.RecordBatch:
        parts = [self.tagger(batch) for batch in in_batches(notes.column(1).to_pylist())]
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        found["note"] = notes.column(0).to_numpy()[found["document"]]
        return pa.record_batch([found[name] for name in self.SCHEMA.names], schema=self.SCHEMA)


def find_mentions(texts: Iterable[str | None] | str, terms: Iterable[str] | Mapping[str, str] | str) -> pa.Table:
    """Find terms in texts: whole words, in any letter case, singular or plural, the longest where several overlap.

    `texts` is read as a stream, and large inputs use every core. `terms` is a list, or a mapping from each term to
    the name to report for it.

    Returns an Arrow table with a row for each mention: `document` (the text's position), `term`, `start` and `end`
    (characters, so that `text[start:end]` is the mention), and the flags `negated`, `uncertain`, `historical`,
    `hypothetical` and `other_person`.
    """
    wanted = [terms] if isinstance(terms, str) else list(terms)
    if not all(isinstance(term, str) for term in wanted):
        raise PhenoweaveError("Every term must be a string. Remove the missing ones.")
    names = pa.array(list(terms.values()) if isinstance(terms, Mapping) else wanted, pa.string())
    parts = mapped(Tagger(wanted), in_batches([texts] if isinstance(texts, str) else texts))
    return pa.concat_tables(pa.table(part | {"term": names.take(part["term"])}) for part in parts)
