"""What reading gives: tables in the engine, and the little that Python needs to know about them.

    subjects  subject, subject_id, birth, death, observed_from, observed_to, and a column s0, s1... for each Column
    episodes  episode, episode_id, subject, began, ended, visit, died, and e0, e1...
    events    subject, episode, happened, known, on_day, term, amount, place
    periods   subject, opened, closed: the stretches in which a subject's records are complete, where they are given
    notes     note, subject, episode, happened, known, on_day, body

`subject`, `episode` and `term` are whole-number keys. A time with only a date is that day's last moment, except
for births and starts. An event with no `known` is known at the end of whichever episode looks at it.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from phenoweave.codes.systems import node
from phenoweave.engines import Engine
from phenoweave.spec.data import Spelling

Dating = Literal["calendar", "shifted", "relative"]
"""Real dates; dates moved by another amount for each subject; or offsets that compare only within an episode."""
NEGATED = "negated"


class Term(NamedTuple):
    """What an event is. Results in another unit, or at another level, are another term."""

    kind: str
    system: str
    code: str
    unit: str = ""
    level: str = ""

    @property
    def node(self) -> str:
        return node(self.system, self.code)


class Described(NamedTuple):
    term: Term
    names: list[str]
    aliases: list[str]


@dataclass
class Terms:
    keys: dict[Term, int] = field(default_factory=dict)
    names: dict[str, Counter[str]] = field(default_factory=dict)
    """What the data call each node, and in how many rows."""
    aliases: dict[str, set[str]] = field(default_factory=dict)
    """The other codes that the data give for each node."""
    numeric: set[str] = field(default_factory=set)
    """The kinds whose events carry results."""

    def key(self, term: Term) -> int:
        return self.keys.setdefault(term, len(self.keys))

    def learn(self, described: Described, rows: int) -> Term:
        term, names, aliases = described
        if names:
            self.names.setdefault(term.node, Counter()).update(dict.fromkeys(names, rows))
        if aliases:
            self.aliases.setdefault(term.node, set()).update(aliases)
        return term

    def name(self, code: str, rows: int = 1) -> str | None:
        """A node's commonest name, if that many rows use it."""
        ranked = sorted((-uses, name) for name, uses in self.names.get(code, {}).items() if uses >= rows)
        return ranked[0][1] if ranked else None

    def where(self, test: Callable[[Term], bool]) -> list[int]:
        return [key for term, key in self.keys.items() if test(term)]


@dataclass
class Tally:
    """The fate of a table's rows: each is used, or left out for a reason."""

    title: str
    used: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    remarks: Counter[str] = field(default_factory=Counter)
    """Facts about rows that were used."""


class Column(NamedTuple):
    """A column that is carried along as text, for attributes, labels and splits."""

    owner: Literal["subjects", "episodes"]
    sql: str
    title: str
    spelling: Spelling
    attribute: bool


@dataclass
class Records:
    engine: Engine
    dating: Dating = "calendar"
    has_episodes: bool = False
    has_notes: bool = False
    renumbered: bool = False
    """Read from phenoweave's own MEDS export, which other tools know by the `subject` keys."""
    present: set[str] = field(default_factory=set)
    """Which of birth, death, died, began, ended and visit the data give."""
    columns: dict[str, Column] = field(default_factory=dict)
    terms: Terms = field(default_factory=Terms)
    tallies: list[Tally] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    deaths_known_for: int | None = None
    """How long after a subject's last discharge a death would still be on record."""
    descendants: Callable[[Iterable[str]], set[str]] = lambda nodes: set()
    """The nodes below some others, by a hierarchy that came with the data."""

    def fingerprint(self) -> str:
        """Tells these records from others, and says nothing about them."""
        mark = "MD5(CONCAT(subject_id, CAST(subject AS STRING)))"
        facts = (
            self.engine.rows(f"SELECT COUNT(*), MIN({mark}), MAX({mark}) FROM subjects"),
            [tally.used for tally in self.tallies],
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()
