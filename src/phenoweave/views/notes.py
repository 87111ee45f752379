"""Notes as TF-IDF words and phrases, and as the diseases, medications and procedures that they mention."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from phenoweave import spec
from phenoweave.codes import hierarchy
from phenoweave.codes.systems import ICD
from phenoweave.graph.knowledge import KnowledgeGraph
from phenoweave.notes import dictionary, words
from phenoweave.notes.dictionary import Entry
from phenoweave.notes.mentions import NoteTagger
from phenoweave.notes.tokens import singular
from phenoweave.readers.records import NEGATED, Term
from phenoweave.spilling import blocks, stacked
from phenoweave.stats import SMALLEST
from phenoweave.tables.cells import fold
from phenoweave.views import coded
from phenoweave.views.scene import Built, Scene

MOST_WORDS = 20_000
_TYPE_OF_KIND = {
    "diagnosis": dictionary.DISEASES,
    "medication": dictionary.MEDICATIONS,
    "procedure": dictionary.PROCEDURES,
}
_TYPE_OF_SYSTEM = dict.fromkeys(("doid", "mondo", "hp", "icd9cm", "icd10cm"), dictionary.DISEASES)
_TYPE_OF_SYSTEM |= dict.fromkeys(("rxnorm", "drugbank"), dictionary.MEDICATIONS)


def _tf_idf(counts: sp.csr_array, rarity: np.ndarray) -> sp.csr_array:
    counts.data = (1 + np.log(counts.data)) * rarity[counts.indices]
    counts.data /= np.repeat(np.sqrt((counts**2).sum(1)), np.diff(counts.indptr))
    return counts


class Notes:
    """The views of notes share one pass over the text for words, and one for concepts."""

    def __init__(self, scene: Scene, graph: KnowledgeGraph | None, entries: list[list[str]] | None) -> None:
        self.scene, self.engine, self._graph = scene, scene.engine, graph
        self.entries = None if entries is None else [Entry(*entry) for entry in entries]
        """The dictionary's terms that enough training subjects' notes use."""
        terms = [term for part in scene.defining for term in (*part.mentions, *part.names)]
        self._defining = {singular(word) for term in terms for word in fold(term).split()}

    def _gives_away(self, phrase: str) -> bool:
        if phrase.endswith("-"):
            return any(word.startswith(phrase[:-1]) or phrase.startswith(word) for word in self._defining)
        return any(singular(word) in self._defining for word in phrase.split())

    def _texts(self, condition: str = "") -> str:
        return (
            "SELECT note, body FROM notes WHERE note IN (SELECT e.note "
            f"FROM {self.scene.seen('notes', 'all')} {condition})"
        )

    def _joined(self, table: str, window: str | None) -> str:
        notes = (
            f"(SELECT n.subject, n.episode, n.happened, n.known, m.* FROM notes n JOIN {table} m ON m.note = n.note)"
        )
        return self.scene.seen(notes, window)

    @cached_property
    def _words(self) -> str:
        self.engine.map("note_words", self._texts(), words.count_words, words.SCHEMA)
        return "note_words"

    def word_view(self, name: str, view: spec.View, state: dict[str, Any] | None) -> Built:
        uses, scene = self._joined(self._words, view.window), self.scene
        if not state:
            common = self.engine.rows(
                f"SELECT e.word, COUNT(DISTINCT c.line) FROM {uses} AND {scene.in_sample} GROUP BY 1 "
                f"HAVING COUNT(DISTINCT c.subject) >= {SMALLEST} ORDER BY 2 DESC, 1 LIMIT {MOST_WORDS}"
            )
            episodes = dict(sorted(row for row in common if not self._gives_away(row[0])))
            rarity = np.log((1 + scene.sampled.sum()) / (1 + np.array(list(episodes.values())))) + 1
            state = {"columns": list(episodes), "idf": rarity.astype(np.float32)}
        columns = state["columns"]
        known = self.engine.lookup([(word, i) for i, word in enumerate(columns)], word="STRING", place="INT")
        placed = self._joined(
            f"(SELECT w.note, w.uses, k.place FROM {self._words} w JOIN {known} k ON k.word = w.word)", view.window
        )
        values = scene.matrix(
            f"SELECT c.line, e.place, CAST(SUM(e.uses) AS BIGINT) FROM {placed} GROUP BY 1, 2", len(columns)
        )
        values = stacked(_tf_idf(block, state["idf"]) for block in blocks(values))
        built = Built(state)
        built.add(name, values, columns, [f"“{word}”" for word in columns], "weights")
        return built

    def _candidates(self) -> list[Entry]:
        """The user's dictionary; or the ICD descriptions, and the names in the graph and in training events."""
        scene, found = self.scene, []
        if scene.study.dictionary:
            return dictionary.users(scene.study.dictionary, self.engine)
        if graph := self._graph:
            for key, position in graph.keys.items():
                if kind := dictionary.type_named(graph.types.get(position)) or _TYPE_OF_SYSTEM.get(
                    key.partition(":")[0]
                ):
                    found += [Entry(fold(name), key, kind) for name in graph.names.get(position, ())]
        keys = scene.records.terms.where(lambda term: term.kind in _TYPE_OF_KIND and term.system not in ICD)
        used = self.engine.rows(f"SELECT DISTINCT e.term FROM {scene.events(keys, 'all')} AND c.split = 'train'")
        for term in sorted(scene.terms[key] for (key,) in used):
            text = dictionary.spoken((scene.records.terms.name(term.node) or term.code).split("|")[-1])
            if term.kind == "medication" and (ingredient := hierarchy.parents(f":{text}")):
                text = ingredient[0][1:]
            found.append(Entry(text, f":{text}", _TYPE_OF_KIND[term.kind]))
        return [entry for entry in [*dictionary.shipped(), *found] if dictionary.is_usable(entry.term)]

    def _tag(self, entries: list[Entry], condition: str = "") -> str:
        name = self.engine.fresh("mentions")
        self.engine.map(name, self._texts(condition), NoteTagger([entry.term for entry in entries]), NoteTagger.SCHEMA)
        return name

    @cached_property
    def _mentions(self) -> str:
        """Notes are tagged with just the terms that a saved model keeps, so that new patients are read alike."""
        if self.entries is None:
            candidates, sample = self._candidates(), f"AND {self.scene.in_sample}"
            uses = self._joined(self._tag(candidates, sample), "all")
            common = self.engine.rows(
                f"SELECT e.term FROM {uses} {sample} GROUP BY 1 HAVING COUNT(DISTINCT c.subject) >= {SMALLEST}"
            )
            self.entries = sorted(candidates[i] for (i,) in common if not self._gives_away(candidates[i].term))
        return self._tag(self.entries)

    def concept_view(self, name: str, view: spec.View, state: dict[str, Any] | None) -> Built:
        """Negated mentions have columns of their own. Hypothetical ones, and those about others, do not count."""
        uses = self._joined(self._mentions, view.window)
        entries = self.entries or []
        query = f"""SELECT c.line, 2 * e.term + CASE WHEN e.negated THEN 1 ELSE 0 END, COUNT(DISTINCT e.note)
                    FROM {uses} AND NOT (e.hypothetical OR e.other_person) GROUP BY 1, 2"""
        counts = self.scene.matrix(query, 2 * len(entries))
        wanted = [i for i in range(2 * len(entries)) if entries[i // 2].type == view.concepts]
        terms = [Term("note", *entries[i // 2].code.split(":", 1), level=NEGATED * (i % 2)) for i in wanted]  # type: ignore[misc]
        for entry in entries:
            self.scene.spoken.setdefault(entry.code, entry.term)
        return coded.counted(
            name,
            stacked(block[:, wanted] for block in blocks(counts)),
            [coded.column_of(t) for t in terms],
            self.scene,
            state,
            spoken=True,
        )
