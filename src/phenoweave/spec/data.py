"""The `data` section: a known layout, or the user's own tables."""

import codecs
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from phenoweave.spec.base import File, Section, Words, as_list

Layout = Literal["omop", "mimic-iii", "mimic-iv", "eicu", "meds", "fhir"]


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("postgresql", "postgres"):
        raise ValueError("only PostgreSQL is supported. Write postgresql://user@host/database")
    if parts.password or any("password" in key for key in parse_qs(parts.query)):
        raise ValueError("the URL holds a password. Remove it, and set the PGPASSWORD environment variable")
    return url


Url = Annotated[str, AfterValidator(_without_password)]


class Spelling(Section):
    """How a file is written. Each is needed only where the file itself leaves it open."""

    encoding: str = "utf-8"
    """The text encoding of a delimited file, such as cp1252 or utf-16."""
    separator: str | None = Field(None, min_length=1, max_length=1)
    """The character between fields. Left out: comma, semicolon, tab or bar, by the header."""
    dates: Literal["day-first", "month-first", "spreadsheet"] | None = None
    """How to read 03/04/2015, or that dates are spreadsheet serial numbers."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for a column whose values (1,234) do not settle it."""
    missing: Words = []
    """More spellings of a missing value, besides blank, NA, N/A, NaN, NULL and ?."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is no text encoding. Try utf-8, cp1252 or utf-16") from None


class Source(Spelling):
    """Where a table is."""

    file: File | None = None
    """A CSV (also .gz, .bz2, .zst), Parquet, Excel, SAS or Stata file, a folder of Parquet files, or a data frame."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""
    url: Url | None = None
    """A PostgreSQL database, in place of `file`. The password comes from PGPASSWORD."""
    table: str | None = None
    """The table or view in that database, as `name` or `schema.name`."""
    keep: dict[str, Words] = {}
    """Keep only the rows whose column holds one of these values."""
    drop: dict[str, Words] = {}
    """Leave out the rows whose column holds one of these values."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.file is None) == (self.url is None) or (self.url is None) != (self.table is None):
            raise ValueError("give either `file`, or `url` and `table`")
        return self

    @property
    def title(self) -> str:
        """What messages call this table."""
        name = self.file.name if isinstance(self.file, Path) else self.table or "the data frame"
        return f"{name} (sheet {self.sheet})" if self.sheet else name


S = TypeVar("S", bound=Source)


class Subjects(Source):
    """One row for each person."""

    id: str
    """The column that identifies a person."""
    birth: str | None = None
    """The date or year of birth."""
    death: str | None = None
    """The date or time of death; blank for the living."""
    observed_from: str | None = None
    """When this person's records begin. Left out: their first record."""
    observed_to: str | None = None
    """When their follow-up ends. Left out: as `predict.follow_up` says."""
    attributes: Words = []
    """Columns to use as features. They must be known before any prediction is made."""


class Episodes(Source):
    """One row for each stay or visit."""

    id: str | None = None
    """The column that identifies an episode. Left out: the row's number."""
    subject: str | None = None
    """The person. Left out: each episode is another person."""
    start: str | None = None
    """When it began."""
    end: str | None = None
    """When it ended."""
    type: str | None = None
    """The type of visit, for `visit_type` and readmissions."""
    died: str | None = None
    """1, true or yes where the person died in this episode."""
    attributes: Words = []
    """Columns to use as features. They must be known by the prediction time."""


class SystemColumn(Section):
    """A code system that varies by row."""

    column: str
    """The column that says which system a row uses."""
    values: dict[str, str] = {}
    """The system that each of its values stands for. Left out: the values are system names."""


class Events(Source):
    """One row for each thing that was recorded."""

    kind: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    """diagnosis, procedure, medication, measurement, note, or a lower-case word of your own."""
    subject: str | None = None
    """The person. Give this, `episode` or both; neither where the file is the episodes table."""
    episode: str | None = None
    """The episode that the row belongs to."""
    time: str | None = None
    """When it happened. Left out: it is known at the episode's end."""
    known: str | None = None
    """When it was recorded, where that is later than `time`."""
    billing: bool = False
    """True for codes that are assigned at discharge, whatever their date."""
    system: str | SystemColumn | None = None
    """icd9cm, icd10cm, icd (both), icd9proc, icd10pcs, snomed, loinc, rxnorm, umls or another name."""
    code: Words = []
    """The column of codes or names. With several, each gives an event, and the first is the primary one."""
    name: str | None = None
    """A description of the code."""
    rank: str | None = None
    """A code's position; 1 marks the primary diagnosis."""
    value: str | None = None
    """A measurement's result: a number, a limit such as <0.1, or a level such as POS."""
    values: Words = []
    """In place of `code` and `value`: columns that each hold the results of one test."""
    unit: str | None = None
    """A measurement's unit. Results in different units stay apart."""
    negated: str | None = None
    """1, true or yes for a concept that a note tagger found negated."""
    text: str | None = None
    """A note's text."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "note" and not self.text:
            raise ValueError("a note needs `text`, the column that holds it")
        if self.text and self.kind != "note":
            raise ValueError("`text` goes with `kind: note`")
        return self if self.text else self.exactly_one("code", "values")


class Data(Spelling):
    """The records: a known layout, or your own tables."""

    format: Layout | None = None
    """A known layout."""
    path: File | None = None
    """Its folder."""
    url: Url | None = None
    """Or the PostgreSQL database that holds its tables."""
    schemas: Words = []
    """The schemas to look in there."""
    subjects: Subjects | None = None
    """Your own table of people."""
    episodes: Episodes | None = None
    """Your own table of stays or visits."""
    events: Annotated[list[Events], BeforeValidator(as_list)] = []
    """Your own tables of events. They can also add to a known layout."""
    synthetic: bool = False
    """Say in the report that the data are made up."""

    def inherited_by(self, source: S) -> S:
        """A table takes the spelling settings that it does not give itself."""
        unset = [name for name, field in Spelling.model_fields.items() if getattr(source, name) == field.default]
        return source.model_copy(update={name: getattr(self, name) for name in unset})

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.format:
            if self.subjects or self.episodes:
                raise ValueError("a `format` brings its own subjects and episodes. Remove those, or the format")
            return self.exactly_one("path", "url")
        if self.path or self.url:
            raise ValueError("`path` and `url` need a `format`. `phenoweave init` can recognise it")
        if not (self.subjects or self.episodes or self.events):
            raise ValueError("name a `format` and `path`, or your own `subjects`, `episodes` and `events`")
        return self
