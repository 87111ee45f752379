"""OMOP, MIMIC, eICU, MEDS, FHIR and the user's own tables to one set of subjects, episodes and events."""

from phenoweave.readers.reading import read
from phenoweave.readers.records import Column, Records, Term

__all__ = ["Column", "Records", "Term", "read"]
