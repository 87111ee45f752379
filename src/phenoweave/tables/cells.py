"""How single values are compared: names, levels, and the spellings of missing, yes and no."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

MISSING = frozenset({"", "na", "n/a", "nan", "null", "nat", "<na>", "?", ".", "\\n", "___", "#n/a"})
SPREADSHEET_ERRORS = frozenset({"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"})
FORMULA = r"^(?:[=@\t\r]|[+-].*[^0-9.#@-])"
"""The start of text that a spreadsheet would run."""
YES = ("1", "1.0", "true", "yes", "y", "t")
NO = ("0", "0.0", "false", "no", "n", "f")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def fold(text: str) -> str:
    """The form in which two spellings of one word are equal."""
    return tidy(text).casefold()


def is_missing(text: str | None, more: Collection[str] = ()) -> bool:
    return text is None or (key := fold(text)) in MISSING or key in SPREADSHEET_ERRORS or key in map(fold, more)


def level_key(text: str) -> str:
    """Levels are also equal across a closing full stop, and 1.0 is 1."""
    key = fold(text).removesuffix(".")
    return key[:-2] if key.endswith(".0") and key[:-2].lstrip("-").isdecimal() else key


def spellings(counts: Mapping[str, int] | Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each level, by its key."""
    ranked = sorted(Counter(counts).items(), key=lambda item: (item[1], item[0]))
    return {level_key(text): tidy(text) for text, _ in ranked}
