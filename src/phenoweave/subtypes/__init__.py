"""Finds subtypes, says whether they are more than chance, and describes them."""
