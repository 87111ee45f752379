"""The study file: its schema, and reading it with messages that name the setting at fault."""

from phenoweave.spec.analysis import Graph, Label, Predict, Split, Subtypes, View
from phenoweave.spec.cohort import Cohort, ConceptPart, Group, Requirement
from phenoweave.spec.data import Data, Episodes, Events, Source, Subjects
from phenoweave.spec.study import Study

__all__ = [
    "Cohort",
    "ConceptPart",
    "Data",
    "Episodes",
    "Events",
    "Graph",
    "Group",
    "Label",
    "Predict",
    "Requirement",
    "Source",
    "Split",
    "Study",
    "Subjects",
    "Subtypes",
    "View",
]
