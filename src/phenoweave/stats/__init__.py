"""Tests, intervals and the disclosure gate."""

SMALLEST = 11
"""The smallest count, other than zero, that may appear outside `private/`."""
