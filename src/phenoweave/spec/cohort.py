"""The `concepts` and `cohort` sections: named sets of events, and who is in the study."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from phenoweave import clock
from phenoweave.spec.base import Offset, Section, Span, Word, Words, as_list
from phenoweave.spec.data import Source


class ConceptPart(Section):
    """One way for an event to belong to a concept. It must meet every key that is given."""

    kind: str | None = None
    """Only events of this kind."""
    system: str | None = None
    """Only codes of this system."""
    codes: Words = []
    """Whole codes, prefixes (R05*) or ranges (J40-J47)."""
    descendants: bool = False
    """Also everything below those codes in the hierarchy."""
    names: Words = []
    """Whole words or phrases in the event's name, in any letter case."""
    unless: Words = []
    """Words in the name that rule an event out."""
    mentions: Words = []
    """Terms in a note that are affirmed, current and about the patient."""
    unit: str | None = None
    """Only results in this unit."""
    above: float | None = None
    """Only results above this."""
    below: float | None = None
    """Only results below this."""
    at_least: float | None = None
    """Only results of this or more."""
    at_most: float | None = None
    """Only results of this or less."""

    @property
    def limits(self) -> dict[str, float]:
        given = {">": self.above, "<": self.below, ">=": self.at_least, "<=": self.at_most}
        return {sign: limit for sign, limit in given.items() if limit is not None}

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if self.mentions and (self.codes or self.names or self.limits):
            raise ValueError("`mentions` needs a part of its own, without codes, names or limits")
        if not (self.codes or self.names or self.mentions or self.kind):
            raise ValueError("give `codes`, `names`, `mentions` or a `kind`")
        if not all(word.strip() for word in (*self.codes, *self.names, *self.unless, *self.mentions)):
            raise ValueError("a code, name or mention is blank. Remove it")
        return self


class Group(Section):
    """A rule. Its index date is the first day with the concept from which the rule is met."""

    concept: str
    """The events to count."""
    at_least: int = Field(1, ge=1, le=10_000)
    """How many are needed."""
    count: Literal["days", "visits"] = "days"
    """Count distinct calendar days, or distinct episodes."""
    within: Span | None = None
    """They fall no later than this after the first. Left out: at any later time."""
    spanning: Span | None = None
    """The last of them is at least this long after the first."""


class Requirement(Section):
    """Something that an episode must meet. Give one of the first six keys."""

    age: tuple[int | None, int | None] | None = None
    """The lowest and highest age in whole years at the start; null leaves one end open."""
    with_: str | None = Field(None, alias="with")
    """A concept that must occur in the window."""
    without: str | None = None
    """A concept that must not."""
    visit_type: Words = []
    """Types of episode. A window must overlap one."""
    prior_observation: Span | None = None
    """How long the records must reach back from the start."""
    dates: tuple[date | None, date | None] | None = None
    """The first and last day on which an episode may start."""
    from_: Offset | Literal["ever"] | None = Field(None, alias="from")
    """Where the window opens, in days from the start (-365d), or `ever`. Left out: at the start."""
    to: Offset | Literal["ever"] | None = None
    """Where it closes. Left out: at the episode's end."""
    at_least: int = Field(1, ge=1)
    """On how many distinct days the concept must occur to count."""

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.from_ or self.to) and not (self.with_ or self.without):
            raise ValueError("`from` and `to` go with `with` or `without`")
        ends = [None if end in (None, "ever") else clock.span(end) for end in (self.from_, self.to)]
        pairs: list[Any] = [ends, self.age, self.dates]
        if any(pair and None not in pair and pair[0] > pair[1] for pair in pairs):
            raise ValueError("the range ends before it begins. Swap its ends")
        return self.exactly_one("age", "with_", "without", "visit_type", "prior_observation", "dates")


class Match(Section):
    """Controls drawn to resemble the smallest group."""

    by: Words = Field(min_length=1)
    """Attributes that must agree. `age` agrees within five-year bands and `year` is the year of the start."""
    ratio: int = Field(1, ge=1)
    """Controls for each case."""


class Imported(Source):
    """A cohort made elsewhere."""

    format: Literal["omop", "meds"]
    """An OMOP `cohort` table, as ATLAS writes it, or a MEDS label file, as ACES does."""
    definitions: dict[str, Word] = {}
    """For OMOP: a group name for each `cohort_definition_id` to use. Left out: all, named by id."""


class Cohort(Section):
    """Who is in the study. Left out: every episode, or every subject where there are no episodes."""

    preset: Literal["chronic-cough"] | None = None
    """A ready rule. Keys beside it override its own."""
    groups: dict[str, Group] = {}
    """A subject joins the first group whose rule it meets."""
    source: Imported | None = None
    """A cohort made elsewhere, in place of `groups`."""
    window: Span | None = None
    """The episode's length from the index date; both ends count. Left out: the recorded episode of that date."""
    episodes: Literal["first", "every", "whole"] | None = None
    """A subject's first episode, every one, or the whole record as one. Left out: `first` under `groups`."""
    require: Annotated[list[Requirement], BeforeValidator(as_list)] = []
    """What each episode must meet, in the order of the attrition table."""
    balance: bool = False
    """Sample the larger groups down to the smallest. With `predict`, only among training rows."""
    match: Match | None = None
    """Balance within strata."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.groups and self.source:
            raise ValueError("give `groups` or `source`, not both")
        self.episodes = self.episodes or ("first" if self.groups else "every")
        return self
