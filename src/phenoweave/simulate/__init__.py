"""A made-up health system, with its truth written beside it."""

from phenoweave.simulate.writing import simulate

__all__ = ["simulate"]
