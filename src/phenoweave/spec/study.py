"""A whole study."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, ValidationError, model_validator

from phenoweave.errors import PhenoweaveError, suggest
from phenoweave.spec.analysis import Dictionary, Graph, Predict, Split, Subtypes, View
from phenoweave.spec.base import File, Section, as_list, explained
from phenoweave.spec.cohort import Cohort, ConceptPart
from phenoweave.spec.data import Data
from phenoweave.spec.presets import PRESETS
from phenoweave.spec.reading import read_yaml

Graphs = Annotated[
    Annotated[list[Graph], BeforeValidator(as_list), Tag("list")] | Annotated[Literal["none"], Tag("word")],
    Discriminator(lambda given: "word" if isinstance(given, str) else "list"),
]
OUTCOMES = ("death", "readmission", "length_of_stay")


class Study(Section):
    """A study: the data, who is in, and what to learn. Its keywords are the study file's keys."""

    data: Data
    """The records."""
    concepts: dict[str, Annotated[list[ConceptPart], BeforeValidator(as_list), Field(min_length=1)]] = {}
    """Named sets of events. An event that meets any part belongs."""
    cohort: Cohort = Field(default_factory=Cohort)
    """Who is in."""
    views: dict[str, View] = {}
    """The features, by name. Left out: views for each kind of event, and the attributes."""
    dictionary: Dictionary | None = None
    """The terms to find in notes. Left out: code descriptions, and the names in the data and the graph."""
    graph: Graphs = []
    """Knowledge graphs to use beside the ICD hierarchies; `none` turns all of them off."""
    graph_as: Literal["gra", "adjacency", "transe", "shuffled"] = "gra"
    """How graphs reach the models. All but `gra` are controls."""
    split: Split = Field(default_factory=Split)
    """The training, validation and test rows."""
    predict: Predict | None = None
    """Learn to predict a label."""
    subtypes: Subtypes | None = None
    """Find kinds of patient."""
    groupings: dict[str, File] = {}
    """For the subtype tables: a Phecode file or a two-column map for each kind of event."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Fixes the split, the sampling and the models."""

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise explained(error, "Study") from None

    # Without this mark pydantic sends all validation through __init__, and drops the folder of relative paths.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a study file. Its paths are relative to it."""
        path = Path(path)
        try:
            return cls.model_validate(read_yaml(path) or {}, context={"folder": path.parent})
        except ValidationError as error:
            raise explained(error, path.name) from None

    @classmethod
    def given(cls, study: "Study | dict[str, Any] | str | Path", seed: int | None = None) -> "Study":
        """A study from any of the forms that the API takes, with another seed if one is named."""
        found = study if isinstance(study, Study) else cls(**study) if isinstance(study, dict) else cls.read(study)
        if seed is not None and not 0 <= seed < 2**31:
            raise PhenoweaveError(f"The seed must be a whole number from 0 to {2**31 - 1}.")
        return found if seed is None else found.model_copy(update={"seed": int(seed)})

    def settings(self) -> dict[str, Any]:
        """The study as plain values, with its defaults filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    @property
    def graphs(self) -> list[Graph]:
        return [] if self.graph == "none" else self.graph

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {key: value for key, value in given.items() if value is not None}
        cohort = given.get("cohort")
        if isinstance(cohort, Cohort):
            cohort = cohort.model_dump(by_alias=True, include=cohort.model_fields_set - {"episodes"})
        if isinstance(cohort, dict) and (preset := PRESETS.get(str(cohort.get("preset")))):
            concepts = given.get("concepts", {})
            given["concepts"] = preset["concepts"] | concepts if isinstance(concepts, dict) else concepts
            given["cohort"] = preset["cohort"] | cohort
        return given

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        used = [group.concept for group in self.cohort.groups.values()]
        used += [name for need in self.cohort.require for name in (need.with_, need.without) if name]
        label = self.predict and self.predict.label
        for name in used:
            if name not in self.concepts:
                raise ValueError(f"the concept '{name}' is not defined. {suggest(name, self.concepts)}")
        if label and label.outcome and label.outcome not in (known := [*OUTCOMES, *self.concepts]):
            raise ValueError(f"predict.label: '{label.outcome}' is no outcome. {suggest(label.outcome, known)}")
        if label and label.group and not self.cohort.source and label.group not in self.cohort.groups:
            raise ValueError(f"predict.label: '{label.group}' is no group. {suggest(label.group, self.cohort.groups)}")
        if (self.cohort.balance or self.cohort.match) and not (self.cohort.groups or self.cohort.source):
            raise ValueError("cohort: `balance` and `match` need `groups`")
        return self
