"""Code systems: one spelling for each code, descriptions, hierarchies and groupings."""
