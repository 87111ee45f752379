"""The sections that say what to learn: views, graphs, the split, the prediction and the subtypes."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, field_validator, model_validator

from phenoweave.spec.base import FORWARD, File, Section, Span, Word, Words, span_or

Task = Literal["binary", "multiclass", "multilabel", "regression"]
Recipe = Literal["default", "paper"]
Semantic = Literal["diseases", "medications", "procedures"]


class View(Section):
    """One matrix of features with a row for each episode."""

    kind: str
    """A kind of event, `attributes`, or `embedding` for vectors made elsewhere."""
    window: Annotated[str, span_or("episode", "before", "all"), FORWARD] | None = None
    """`episode`, `before` it, `all`, or a span back from the prediction time. Left out: `all` under `predict`."""
    level: int | None = Field(None, ge=1)
    """Cut codes to this many characters; 3 gives ICD categories."""
    look_back: list[Span] | None = None
    """For measurements: more windows to summarise. Left out: chosen from the training rows."""
    concepts: Semantic | None = None
    """For notes: the concepts of this type that they mention, in place of their words."""
    file: File | None = None
    """For an embedding: a table with an id and columns of numbers, or one column of lists."""
    episode: str | None = None
    """Its column of episode ids."""
    subject: str | None = None
    """Or its column of subject ids."""
    time: str | None = None
    """When each vector became known. Left out: at the episode's end."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.kind == "embedding") != (self.file is not None):
            raise ValueError("`kind: embedding` and `file` go together")
        if self.concepts and self.kind != "note":
            raise ValueError("`concepts` goes with `kind: note`")
        return self.exactly_one("episode", "subject") if self.kind == "embedding" else self


class Dictionary(Section):
    """The terms to find in notes."""

    file: File
    """A table with the columns `term`, `type` and, if you have them, `code` and `system`; or MRCONSO.RRF."""
    types: File | None = None
    """MRSTY.RRF, which sorts UMLS concepts by type. Left out: they are sorted by their vocabularies."""


class Graph(Section):
    """A knowledge graph. Several merge where they share a node or a cross-reference."""

    format: Literal["edges", "semmeddb", "hetionet", "primekg", "obo", "omop"] = "edges"
    """The layout of `file`."""
    file: File
    """The edges; for OMOP, `concept_ancestor` or `concept_relationship`."""
    nodes: File | None = None
    """The nodes' ids, names and types; for OMOP, `concept`."""
    map: File | None = None
    """Cross-references: MRCONSO.RRF, or a table of node ids and codes."""
    columns: dict[str, str] = {}
    """For an edge list: the columns for source, target, relation, evidence, source_name and target_name."""
    prefixes: dict[str, str] = {}
    """For an edge list: the code system of a column of bare ids, such as `{source: rxnorm}`."""
    relations: Words = []
    """Keep only these relations."""
    types: Words = []
    """Keep only edges between nodes of these types."""
    min_evidence: int = Field(1, ge=1)
    """Keep only edges with this much evidence; for SemMedDB, distinct articles."""


class Split(Section):
    """Which episodes train, validate and test. Left out: by subject, seeded."""

    column: str | None = None
    """A column that holds train, validation or test."""
    by: str | None = None
    """`subject`, `time`, or a column such as the site, whose values are held out whole."""
    validation: float = Field(0.2, ge=0, lt=1)
    """The share for validation."""
    test: float = Field(0.2, ge=0, lt=1)
    """The share for testing."""

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column else [] if self.by in ("subject", "time") else [str(self.by)]

    @model_validator(mode="after")
    def _one(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on. Lower them")
        self.by = self.by or (None if self.column else "subject")
        return self.exactly_one("column", "by")


class Label(Section):
    """What to predict. Give one of the first four keys."""

    column: Words = []
    """A column of the episodes or subjects; several columns of yes and no make a multilabel task."""
    outcome: str | None = None
    """death, readmission, length_of_stay or a concept."""
    primary_diagnosis: Literal["chapter", "category", "ccs"] | None = None
    """The primary diagnosis, at this grouping."""
    group: str | None = None
    """Membership of this cohort group."""
    within: Span | None = None
    """The horizon, from the prediction time. Left out: the rest of the episode."""
    over: Span | None = None
    """For length_of_stay: predict whether it exceeds this, in place of its days."""

    @model_validator(mode="after")
    def _one(self) -> Self:
        if self.outcome == "readmission" and not self.within:
            raise ValueError("a readmission needs a horizon, such as `within: 30d`")
        if self.within and self.outcome in (None, "length_of_stay"):
            raise ValueError("`within` goes with death, readmission or a concept as the `outcome`")
        if self.over and self.outcome != "length_of_stay":
            raise ValueError("`over` goes with `outcome: length_of_stay`")
        return self.exactly_one("column", "outcome", "primary_diagnosis", "group")


class Predict(Section):
    """Learn to predict a label."""

    label: Label
    """What to predict."""
    at: Annotated[str, span_or("end"), FORWARD] | None = None
    """The prediction time, from the episode's start, or `end`. Required for an outcome or a group."""
    task: Task | None = None
    """Left out: inferred from the labels."""
    positive: Word | None = None
    """The positive class, unless it is 1, true or yes. With more than two classes: this one against the rest."""
    follow_up: Literal["extract", "last_record"] = "extract"
    """Where the data state no end of follow-up: the end of the whole extract, or each subject's last record."""
    model: Literal["blend", "dcmf", "lightgbm", "logistic"] = "blend"
    """Whose predictions are written and saved."""
    recipe: Recipe = "default"
    """`paper` gives the network its published settings."""
    compare: bool = False
    """Also run the first paper's grid of views, methods and classifiers."""
    tune: int = Field(0, ge=0, le=1000)
    """Trials of a search over the network's settings, scored on validation rows."""
    epochs: int | None = Field(None, ge=1)
    """Caps the epochs of the paper's networks, under `recipe: paper` and in the comparison."""
    subgroups: Words = []
    """Attributes to report results by, besides sex and age."""

    @model_validator(mode="after")
    def _timed(self) -> Self:
        if self.at is None and (self.label.outcome or self.label.group):
            raise ValueError("this label needs `at`, the time of the prediction, such as `at: 24h`")
        if self.at == "end" and self.label.outcome and not self.label.within:
            raise ValueError("by the episode's end this outcome is known. Set an earlier `at`, or add `within`")
        return self


class Subtypes(Section):
    """Find kinds of patient."""

    k: Annotated[Any, WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "auto"}]})] = "auto"
    """The number of subtypes, or `auto`."""
    views: Words = []
    """The views to cluster on. Left out: the episode's diagnoses, or every view where there are none."""
    recipe: Recipe = "default"
    """`paper` gives the network and the tests their published settings."""
    compare: bool = False
    """Also run the second paper's baselines over its values of k and alpha."""
    reference: Label | None = None
    """A `column` or the `primary_diagnosis` to measure purity against. Left out: the cohort's groups."""
    epochs: int | None = Field(None, ge=1)
    """Caps the epochs of the paper's networks, under `recipe: paper` and in the comparison."""

    @field_validator("k")
    @classmethod
    def _count(cls, given: Any) -> int | str:
        if given != "auto" and not (str(given).isdecimal() and 1 <= int(given) <= 500):
            raise ValueError(f"'{given}' is no number of subtypes. Write a whole number from 1 to 500, or auto")
        return given if given == "auto" else int(given)

    @field_validator("reference")
    @classmethod
    def _recorded(cls, label: Label | None) -> Label | None:
        if label and not (len(label.column) == 1 or label.primary_diagnosis):
            raise ValueError("give one `column`, or `primary_diagnosis`")
        return label
