"""Proposes a mapping for the user's own tables, from their columns' names and a sample of their values."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from phenoweave.codes.hierarchy import is_shaped
from phenoweave.codes.spelling import looks_like_icd
from phenoweave.codes.systems import ICD9, ICD10, MIXED, spelled
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.catalog import files_in, stem_and_suffix
from phenoweave.spec import Source
from phenoweave.tables import formats
from phenoweave.tables.cells import is_missing

_SAMPLE = 20_000
_ID = r"(_?(id|nbr|no|num|number|key))?"
_NAMES = {
    "subject": rf"(subject|patient|person|pat|pt|member){_ID}|mrn|pid|uniquepid",
    "episode": rf"(episode|encounter|enc|visit|stay|admission|hadm|hospitalization|case){_ID}|csn",
    "id": r"(row|record|note)?_?id",
    "birth": r"dob|born|.*birth.*",
    "death": r"dod|died(_?(on|at|date))?|.*death.*|deceased.*",
    "start": r".*(start|admit|admission|begin|began|arriv).*|intime",
    "end": r".*(disch|stop|depart).*|(.*_)?end(ed|_.*|date|time)?|left|outtime",
    "type": r"((visit|encounter|episode)_?)?(type|class)",
    "text": r".*(text|body|transcription|narrative)|notes?|report",
    "value": r"(.*_)?(value|result)(num|_num|_value)?",
    "unit": r".*(units?|uom)",
    "test": r".*(test|lab|item|analyte|component|loinc|measurement|parameter|code).*|name",
    "medication": r".*(drug|medication|rxnorm|ndc).*|meds?|rx",
    "procedure": r"(icd\d*_?)?(pc|pr|px|proc|procedure|cpt)s?_?(code)?_?\d*",
    "diagnosis": r".*(icd|dx|diag|condition).*|code",
    "rank": r"seq(_?num)?|rank|priority|position",
}
_LATE = re.compile(
    r"^dc_|disch|disposition|death|died|dead|expire|mortal|surviv|readmi|outcome|^label$|^target$|^los$|length_of_stay|care_days|drg"
)
_UNHELPFUL = re.compile(
    r"weighting|^(first|last|full|given|family|sur)?_?name$|address|phone|email|ssn|^(split|part|fold)$"
)
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}(\D|$)|[A-Z][a-z]+ \d\d?, \d{4}"
)


@dataclass
class Sampled:
    path: Path
    columns: dict[str, list[str]]
    """Each column's first values, without the missing ones."""
    size: int
    taken: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, path: Path) -> "Sampled":
        reader = formats.open_source(Source(file=path))
        places = [i for i, name in enumerate(reader.header) if name and reader.header.count(name) == 1]
        batch = next(reader.batches(places), [])
        columns = {}
        for i, cells in zip(places, batch):
            texts = (
                [] if pa.types.is_nested(cells.type) else formats.plain(cells[:_SAMPLE]).cast(pa.string()).to_pylist()
            )
            blank = {text for text in set(texts) if is_missing(text)}
            columns[reader.header[i]] = [text.strip() for text in texts if text not in blank]
        return cls(path, columns, min(len(batch[0]), _SAMPLE) if batch else 0)

    def named(self, role: str, test: Any = bool) -> list[str]:
        free = (name for name in self.columns if name not in self.taken)
        return [
            name
            for name in free
            if re.fullmatch(_NAMES.get(role, ".*"), re.sub(r"\W+", "_", name.lower())) and test(self.columns[name])
        ]

    def take(self, role: str, test: Any = bool) -> str | None:
        found = self.named(role, test)[:1]
        self.taken.update(found)
        return found[0] if found else None

    def is_key(self, name: str | None) -> bool:
        return name is not None and len(set(self.columns[name])) >= 0.98 * self.size


def _dates(values: list[str]) -> bool:
    return sum(bool(_DATE.match(value)) for value in values[:200]) > 0.9 * len(values[:200])


def _prose(values: list[str]) -> bool:
    return sum(value.count(" ") for value in values[:200]) > 2 * len(values[:200])


def _numbers(values: list[str]) -> bool:
    return all(re.fullmatch(r"[<>]?[-+\d.,eE ]+", value) for value in values[:500])


def _icd(values: list[str]) -> bool:
    return looks_like_icd(set(values[:2000]))


def _system(values: list[str], kind: str) -> str | None:
    codes = [spelled(MIXED, value) for value in set(values)]
    if kind == "procedure":
        lengths = Counter(map(len, codes))
        return (
            "icd10pcs"
            if lengths[7] > len(codes) / 2
            else "cpt"
            if lengths[5] > len(codes) / 2
            else "icd9proc"
            if _numbers(values)
            else None
        )
    only = {
        system
        for system, other in ((ICD9, ICD10), (ICD10, ICD9))
        if any(is_shaped(system, c) and not is_shaped(other, c) for c in codes)
    }
    return (only.pop() if len(only) == 1 else MIXED) if _icd(values) else None


def _coded(table: Sampled, wide: bool) -> list[dict[str, Any]]:
    """Numbered columns of one stem, such as dx01 to dx15, are one list of codes."""
    found, about = [], table.path.name.lower()
    for kind in ("procedure", "diagnosis"):
        test = (lambda values: len(set(values)) > 1 and (_icd(values) or kind == "procedure")) if wide else bool  # noqa: B023
        names = table.named("diagnosis" if kind == "procedure" and "proc" in about and not wide else kind, test)
        names = [
            name
            for name in names
            if not re.search(r"^n(um|umber)?_|count|version|date|time|seq|desc|title", name.lower())
        ]
        stems = list(dict.fromkeys(re.sub(r"\d+$", "", name) for name in names))
        for stem in stems[:1]:
            columns = [name for name in table.columns if re.sub(r"\d+$", "", name) == stem and name not in table.taken]
            system = _system([value for name in columns for value in table.columns[name]], kind)
            if system or not wide:
                table.taken.update(columns)
                found.append({"kind": kind, "system": system, "code": columns if len(columns) > 1 else columns[0]})
    return found


def _events(table: Sampled) -> list[dict[str, Any]]:
    time = {"time": table.take("", _dates)}
    about = table.path.name.lower()
    if text := table.take("text", _prose) or (table.take("text") if "note" in about else None):
        return [time | {"kind": "note", "text": text}]
    if value := table.take("value"):
        return (
            [time | {"kind": "measurement", "unit": table.take("unit"), "code": code, "value": value}]
            if (code := table.take("test"))
            else []
        )
    if drug := table.take("medication") or (table.take("test") if re.search("med|drug|rx|presc", about) else None):
        return [time | {"kind": "medication", "code": drug}]
    if coded := _coded(table, wide=False):
        return [time | found | {"rank": table.take("rank")} for found in coded]
    values = table.named("", _numbers)
    return [time | {"kind": "measurement", "values": values}] if values and time["time"] else []


@dataclass
class Proposal:
    data: dict[str, Any] = field(default_factory=dict)
    late: list[str] = field(default_factory=list)
    """Columns that look like outcomes, or like facts from after any prediction."""
    unread: list[str] = field(default_factory=list)

    def _attributes(self, table: Sampled) -> list[str]:
        found = []
        for name in table.named("", lambda values: True):
            values, key = table.columns[name], re.sub(r"\W+", "_", name.lower())
            if _LATE.search(key):
                self.late.append(name)
            elif not (_UNHELPFUL.search(key) or _dates(values)):
                identifying = len(set(values)) > max(50, 0.5 * len(values)) and (
                    not _numbers(values) or key.endswith("id")
                )
                found += [] if identifying else [name]
        return found

    def _add_people(self, table: Sampled, section: str, columns: dict[str, Any], link: dict[str, Any]) -> None:
        notes = [{"kind": "note", "text": text}] if (text := table.take("text", _prose)) else []
        self.data["events"] += [{"file": table.path} | link | found for found in (*_coded(table, wide=True), *notes)]
        self.data[section] = {"file": table.path} | columns | {"attributes": self._attributes(table)}

    def add(self, table: Sampled, alone: bool) -> None:
        subject, episode, about = (
            table.take("subject"),
            table.take("episode", lambda values: not _dates(values)),
            table.path.name.lower(),
        )
        personal = bool(table.named("birth") or re.search("patient|subject|person|people|demograph", about))
        stays = bool(re.search("stay|visit|encounter|admission|episode", about))
        listed = bool(
            table.named("value")
            or table.named("medication", lambda v: not _numbers(v) and len(set(v)) > 4)
            or re.search("note|diag|dx|proc|lab|med|rx|order", about)
        )
        if (
            not (subject and episode)
            and (own := table.named("id"))
            and table.is_key(own[0])
            and (personal or stays or alone)
        ):
            table.taken.add(own[0])
            subject, episode = (own[0], episode) if personal and not subject else (subject, episode or own[0])
        if "subjects" not in self.data and not episode and table.is_key(subject) and (personal or alone):
            columns = {"id": subject, "birth": table.take("birth"), "death": table.take("death", _dates)}
            self._add_people(table, "subjects", columns, {"subject": subject})
        elif "episodes" not in self.data and (
            (table.is_key(episode) and (stays or alone or not listed)) or (alone and not (subject or episode))
        ):
            columns = {
                "id": episode,
                "subject": subject,
                "start": table.take("start", _dates),
                "end": table.take("end", _dates),
            }
            self._add_people(table, "episodes", columns | {"type": table.take("type")}, {"episode": episode})
        else:
            if not (subject or episode) and (own := table.take("id")):  # type: ignore[assignment]
                episode, subject = (own, None) if "episodes" in self.data else (None, own)
            events = _events(table) if subject or episode else []
            self.data["events"] += [
                {"file": table.path, "subject": subject, "episode": episode} | found for found in events
            ]
            self.unread += [] if events else [table.path.name]


def propose(path: Path) -> Proposal:
    files = [
        file
        for file in ([path] if path.is_file() else files_in(path))
        if path.is_file() or stem_and_suffix(file)[1] in formats.SUFFIXES
    ]
    proposal, tables = Proposal({"events": []}), []
    for file in files:
        try:
            tables.append(Sampled.read(file))
        except PhenoweaveError:
            if len(files) == 1 or stem_and_suffix(file)[1] != ".txt":
                raise
            proposal.unread.append(file.name)
    linked = [
        table
        for table in tables
        if table.size and (len(tables) == 1 or table.named("subject") or table.named("episode") or table.named("id"))
    ]
    proposal.unread += [table.path.name for table in tables if not any(table is other for other in linked)]
    for table in sorted(
        linked,
        key=lambda table: (
            not re.search("patient|subject|person|stay|visit|encounter|admission|episode", table.path.name.lower())
        ),
    ):
        proposal.add(table, alone=len(linked) == 1)
    if not any(proposal.data.values()):
        raise PhenoweaveError(
            f"{path} holds no table that could be read as patients, episodes or events. Write `data` by hand."
        )
    return proposal
