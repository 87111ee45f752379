"""Concepts: which terms and mentions belong to each, and the table of their occurrences."""

import re
from collections.abc import Callable, Mapping

from phenoweave.codes import hierarchy
from phenoweave.codes.systems import DIAGNOSES, ICD, MIXED, node, spelled, system_named
from phenoweave.engines.sql import literal
from phenoweave.errors import PhenoweaveError, listed
from phenoweave.readers.records import NEGATED, Records, Term, Terms
from phenoweave.spec import ConceptPart
from phenoweave.tables.cells import fold

_COLUMNS = "subject, episode, happened, on_day"


def _whole_words(words: list[str]) -> re.Pattern[str]:
    options = "|".join(r"\W+".join(map(re.escape, fold(word).split())) for word in words)
    return re.compile(rf"(?<![^\W\d_])(?:{options})(?![^\W\d_])")


def _code_test(system: str, patterns: list[str], descendants: bool) -> Callable[[str], bool]:
    exact, prefixes, ranges = set(), [], []
    for pattern in patterns:
        low, dash, high = pattern.replace("–", "-").partition("-")
        if system in ICD and dash:
            ranges.append((spelled(system, low.strip("* ")), spelled(system, high.strip("* "))))
        elif pattern.endswith("*"):
            stem = pattern.rstrip("*")
            prefixes.append(stem if stem.isdecimal() else spelled(system, stem))
        elif descendants and system in ICD:
            prefixes.append(spelled(system, pattern))
        else:
            exact.add(spelled(system, pattern))
    starts = tuple(prefixes)
    return lambda code: (
        code in exact or code.startswith(starts) or any(a <= code and code[: len(b)] <= b for a, b in ranges)
    )


class Matcher:
    """Says whether a term belongs to one part of a concept. Limits on results are left to SQL."""

    def __init__(self, part: ConceptPart, below: frozenset[str] = frozenset()) -> None:
        self.part, self._below = part, below
        self._names, self._unless = _whole_words(part.names), _whole_words(part.unless)
        self._tests: dict[str, Callable[[str], bool]] = {}

    def _has_code(self, name: str, kind: str) -> bool:
        system, _, code = name.partition(":")
        wanted = system_named(self.part.system, kind)
        if wanted not in ("", system) and not (wanted == MIXED and system in DIAGNOSES):
            return False
        if system not in self._tests:
            self._tests[system] = _code_test(system, self.part.codes, self.part.descendants)
        return not self.part.codes or self._tests[system](code)

    def __call__(self, term: Term, terms: Terms) -> bool:
        part = self.part
        if part.mentions or term.level == NEGATED or part.kind not in (None, term.kind):
            return False
        if part.unit is not None and fold(part.unit).replace(" ", "") != term.unit:
            return False
        nodes = {term.node, *terms.aliases.get(term.node, ())}
        if part.descendants and system_named(part.system) not in ICD:
            nodes.update(hierarchy.ancestors(term.node))
        if not (nodes & self._below or any(self._has_code(name, term.kind) for name in nodes)):
            return False
        if not (part.names or part.unless):
            return True
        described = hierarchy.description(term.node) if term.system in ICD else term.code
        texts = [fold(text) for text in (described, *terms.names.get(term.node, ()))]
        ruled_out = bool(part.unless) and any(map(self._unless.search, texts))
        return not ruled_out and (not part.names or any(map(self._names.search, texts)))


class Concepts:
    def __init__(self, definitions: Mapping[str, list[ConceptPart]], records: Records) -> None:
        self.definitions, self.records = definitions, records
        self.remarks: list[str] = []
        self._tables: dict[str, str] = {}

    def terms(self, part: ConceptPart) -> list[int]:
        system = system_named(part.system)
        roots = [node(system, spelled(system, code)) for code in part.codes]
        matcher = Matcher(part, frozenset(self.records.descendants(roots) if part.descendants else ()))
        return self.records.terms.where(lambda term: matcher(term, self.records.terms))

    def _coded(self, name: str, part: ConceptPart) -> str | None:
        keys = set(self.terms(part))
        if not keys:
            return None
        units = {term.unit for term, key in self.records.terms.keys.items() if key in keys and not term.level} - {""}
        if part.limits and len(units) > 1:
            raise PhenoweaveError(
                f"The concept '{name}' sets a limit on results that come in several units ({listed(sorted(units))}). "
                "Give one part for each `unit`."
            )
        wanted = self.records.engine.lookup([(key,) for key in sorted(keys)], term="INT")
        limits = "".join(f" AND amount {sign} {literal(limit)}" for sign, limit in part.limits.items())
        return f"SELECT {_COLUMNS} FROM events WHERE term IN (SELECT term FROM {wanted}){limits}"

    def _mentioned(self, part: ConceptPart) -> str | None:
        if not self.records.has_notes:
            return None
        from phenoweave.notes.mentions import NoteTagger

        engine = self.records.engine
        engine.map(
            found := engine.fresh("mentions"),
            "SELECT note, body FROM notes",
            NoteTagger(part.mentions),
            NoteTagger.SCHEMA,
        )
        return f"SELECT {_COLUMNS} FROM notes WHERE note IN (SELECT note FROM {found} WHERE {NoteTagger.AFFIRMED})"

    def occurrences(self, name: str, *, needed: bool = False) -> str:
        """The name of a table of subject, episode, happened and on_day. A `needed` concept must match something."""
        engine = self.records.engine
        if name not in self._tables:
            queries = [f"SELECT {_COLUMNS} FROM events WHERE FALSE"]
            for number, part in enumerate(self.definitions[name], 1):
                query = self._mentioned(part) if part.mentions else self._coded(name, part)
                if query and engine.rows(f"SELECT 1 FROM ({query}) q LIMIT 1"):
                    queries.append(query)
                else:
                    self.remarks.append(f"Part {number} of the concept '{name}' matches nothing in the data.")
            self._tables[name] = engine.fresh("concept")
            engine.step(self._tables[name], " UNION ALL ".join(queries))
        if needed and not engine.rows(f"SELECT 1 FROM {self._tables[name]} LIMIT 1"):
            raise PhenoweaveError(
                f"The concept '{name}' matches nothing in the data. Check its codes, names, `kind` and `system`."
            )
        return self._tables[name]
