"""Several graphs as one, and the links from a study's codes and names to its nodes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from phenoweave import spec
from phenoweave.codes import hierarchy
from phenoweave.codes.systems import ICD, ICD9, ICD10, node, spelled
from phenoweave.engines import Engine
from phenoweave.errors import PhenoweaveError, listed
from phenoweave.graph.formats import READERS, Reading, cross_references
from phenoweave.progress import track
from phenoweave.readers.records import Tally
from phenoweave.tables.cells import fold

_LONGEST_NAME = 5


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", fold(name)))


@dataclass
class KnowledgeGraph:
    keys: dict[str, int] = field(default_factory=dict)
    """Each node's position."""
    names: dict[int, list[str]] = field(default_factory=dict)
    types: dict[int, str] = field(default_factory=dict)
    references: dict[str, set[int]] = field(default_factory=dict)
    """The nodes that give each code as a cross-reference."""
    edges: list[np.ndarray] = field(default_factory=list)
    """Arrays of source, relation and target."""
    relations: dict[str, int] = field(default_factory=dict)
    tallies: list[Tally] = field(default_factory=list)

    @cached_property
    def triples(self) -> np.ndarray:
        """The edges, and one more between any two nodes of which one refers to the other."""
        same = [
            (self.keys[code], len(self.relations), other)
            for code, others in self.references.items()
            if code in self.keys
            for other in sorted(others)
        ]
        triples = np.concatenate([*self.edges, np.array(same, np.int32).reshape(-1, 3)])
        self.edges = []
        return triples[triples[:, 0] != triples[:, 2]]

    @cached_property
    def adjacency(self) -> sp.csr_array:
        source, _, target = self.triples.T
        matrix = sp.csr_array((np.ones(len(source), bool), (source, target)), (len(self.keys),) * 2)
        return (matrix + matrix.T).astype(np.float32)

    @cached_property
    def _named(self) -> dict[tuple[str, ...], set[int]]:
        found: dict[tuple[str, ...], set[int]] = {}
        for position, names in self.names.items():
            for name in names:
                found.setdefault(_words(name), set()).add(position)
        return found

    @cached_property
    def _ranges(self) -> list[tuple[str, str, str, set[int]]]:
        """Cross-references such as 401-405.99."""
        found = []
        for code, positions in self.references.items():
            system, _, span = code.partition(":")
            if system in (ICD9, ICD10) and "-" in span:
                found.append((system, *(spelled(system, end) for end in span.split("-", 1)), positions))
        return found  # type: ignore[return-value]

    def join_names(self) -> None:
        """A node that is only a name is the same as any other that has that name."""
        for key, position in self.keys.items():
            if key.startswith(":"):
                self.references.setdefault(key, set()).update(self._named.get(_words(key), set()) - {position})

    def _coded(self, codes: Iterable[str]) -> set[int]:
        found: set[int] = set()
        for code in codes:
            found |= {self.keys[code]} if code in self.keys else self.references.get(code, set())
        return found

    def _in_name(self, name: str, whole: bool) -> set[int]:
        """The node of this name or, unless it must be `whole`, of the longest run of its words."""
        words = _words(name)
        if whole or words in self._named:
            return self._named.get(words, set())
        runs = (
            words[i : i + n] for n in range(min(len(words), _LONGEST_NAME), 0, -1) for i in range(len(words) - n + 1)
        )
        return next((self._named[run] for run in runs if run in self._named and len("".join(run)) > 4), set())

    def link(self, code: str, aliases: Collection[str], names: Collection[str]) -> tuple[str, list[int]]:
        """How a code links, and to which nodes: by cross-reference, else by a parent code or range, else by name."""
        system, _, bare = code.partition(":")
        twin = hierarchy.equivalent(system, bare)
        lines = [[code], *([[node(ICD10 if system == ICD9 else ICD9, twin)]] if twin else [])]
        if found := self._coded([code, *aliases]):
            return "cross-reference", sorted(found)
        if system in ICD:
            for line in lines:
                for parent in [*line, *hierarchy.parents(line[0])]:
                    if found := self._coded([parent]):
                        return "parent code", sorted(found)
            spans = [
                (lo, hi, at) for s, lo, hi, at in self._ranges if s == system and lo <= bare and bare[: len(hi)] <= hi
            ]
            if spans:
                return "parent code", sorted(max(spans, key=lambda span: span[0])[2])
        for name in sorted(names):
            if found := self._in_name(name, whole=system in ICD):
                return "name", sorted(found)
        return "none", []


def _add(graph: KnowledgeGraph, settings: spec.Graph, reading: Reading, engine: Engine) -> None:
    types = set(map(fold, settings.types))
    rows = set()
    for written, key, name, kind in sorted(set(reading.nodes), key=lambda found: tuple(part or "" for part in found)):
        if not types or fold(kind or "") in types:
            rows.add((written, position := graph.keys.setdefault(key, len(graph.keys))))
            if name and name not in graph.names.setdefault(position, []):
                graph.names[position].append(name)
            if kind:
                graph.types.setdefault(position, kind)
    for key, code in reading.references:
        if key in graph.keys and code != key:
            graph.references.setdefault(code, set()).add(graph.keys[key])

    engine.step("graph_rows", reading.edges, keep=False)
    written_relations = sorted(row[0] for row in engine.rows("SELECT DISTINCT COALESCE(relation, '') FROM graph_rows"))
    wanted = [r for r in written_relations if not settings.relations or fold(r) in map(fold, settings.relations)]
    relations = engine.lookup(
        [(r, graph.relations.setdefault(r, len(graph.relations))) for r in wanted], written="STRING", id="INT"
    )
    nodes = engine.lookup(sorted(rows), written="STRING", id="INT")
    evidence = "COUNT(DISTINCT e.evidence)" if reading.articles else "SUM(COALESCE(TRY_CAST(e.evidence AS DOUBLE), 1))"
    enough = f"HAVING {evidence} >= {settings.min_evidence}" if settings.min_evidence > 1 else ""
    found = engine.fetch(f"""
        SELECT a.id AS source, r.id AS relation, b.id AS target FROM graph_rows e
        JOIN {nodes} a ON a.written = e.source JOIN {nodes} b ON b.written = e.target
        JOIN {relations} r ON r.written = COALESCE(e.relation, '') GROUP BY 1, 2, 3 {enough} ORDER BY 1, 2, 3""")
    title = spec.Source(file=settings.file).title
    if not found.num_rows:
        raise PhenoweaveError(
            f"The graph {title} has no edges. Check its `format`, `types`, `min_evidence` and `relations` "
            f"(it has {listed(written_relations) or 'none'})."
        )
    graph.edges.append(np.column_stack([column.to_numpy() for column in found.columns]))
    graph.tallies.append(
        Tally(f"{title} (distinct edges)", found.num_rows, Counter({"a malformed row": reading.skipped}))
    )


def read_graphs(settings: Sequence[spec.Graph], engine: Engine) -> KnowledgeGraph:
    graph = KnowledgeGraph()
    for one in track(settings, "Reading graphs"):
        reading = READERS[one.format](one, engine)
        if one.map is not None:
            reading.references += cross_references(one, engine, reading)
        _add(graph, one, reading, engine)
    graph.join_names()
    return graph
