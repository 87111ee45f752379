"""Who is in the study, from when, with which label, and on which side of the split."""

from phenoweave.cohort.building import Cohort, assemble

__all__ = ["Cohort", "assemble"]
