"""Clinical text: its words, the terms that it mentions, and the context of each mention."""

MAX_NOTE = 2_000_000
"""The most characters in one note."""
