"""Decides, for all mentions at once, which cues and sections bear on each."""

from functools import cache

import numpy as np

from phenoweave.notes import cues
from phenoweave.notes.phrases import Matches, Phrases
from phenoweave.notes.tokens import BREAK, Tokens, singular

REACH = {"before": 40, "after": 6, "just_before": 1, "just_after": 0}
"""How many tokens may stand between a cue and a mention."""
_SHORT_LINE = 45
_LONGEST_HEADING = 5
_FAR = 2**40


@cache
def _roles() -> tuple[Phrases, dict[tuple[str, str], np.ndarray]]:
    """One search for all cues, so that a longer phrase hides the shorter ones inside it; and what each phrase does."""
    lists = {(name, role): getattr(found, role) for name, found in cues.CONTEXTS.items() for role in (*REACH, "stops")}
    lists |= {(name, "sections"): [f"{h} :" for h in found.sections] for name, found in cues.CONTEXTS.items()}
    lists |= {("", "headings"): [f"{heading} :" for heading in cues.HEADINGS], ("", "false"): cues.FALSE_CUES}
    keyed = {role: {" ".join(map(singular, p.split())): p for p in phrases} for role, phrases in lists.items()}
    phrases = {key: phrase for found in keyed.values() for key, phrase in found.items()}
    return Phrases(list(phrases.values())), {
        role: np.array([k in found for k in phrases]) for role, found in keyed.items()
    }


def _last(positions: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The greatest of the sorted positions that is not past each `at`."""
    return np.append(-_FAR, positions)[np.searchsorted(positions, at, side="right")]


def _next(positions: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.append(positions, _FAR)[np.searchsorted(positions, at)]


def _layout(tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that begin a sentence, and those that begin a paragraph or a section."""
    count = len(tokens.index)
    lines, breaks = np.unique(np.searchsorted(tokens.start, tokens.newlines), return_counts=True)
    inner = (lines > 0) & (lines < count)
    lines, breaks = lines[inner], breaks[inner]
    texts = np.flatnonzero(tokens.among(frozenset(BREAK))) + 1
    line_starts = np.union1d(np.append(lines, 0), texts)
    short = tokens.end[lines - 1] - tokens.start[_last(line_starts, lines - 1)] < _SHORT_LINE
    opens = short | tokens.capital[lines] | tokens.among(frozenset("-*•#"))[lines]
    colon = tokens.among(frozenset(":"))
    paragraphs = np.union1d(lines[(breaks > 1) & ~colon[lines - 1]], texts)

    stops = np.flatnonzero(tokens.among(frozenset(".!?")))
    spaced = (
        (tokens.start[stops + 1] > tokens.end[stops])
        | tokens.capital[stops + 1]
        | tokens.among(frozenset(","))[stops + 1]
    )
    ends = stops[spaced & (~tokens.among(cues.ABBREVIATIONS)[stops - 1] | tokens.capital[stops + 1])] + 1
    sentences = np.unique(
        np.concatenate([[0], ends, paragraphs, lines[opens & ~tokens.among(cues.CONTINUING)[lines - 1]]])
    )

    colons = np.flatnonzero(colon)
    first = _last(np.union1d(sentences, line_starts), colons)
    named = (
        (colons - first <= _LONGEST_HEADING) & tokens.capital[colons - 1] & ~tokens.among(cues.RELATIVES)[colons - 1]
    )
    return sentences, np.union1d(paragraphs, first[named])


def contexts(tokens: Tokens, mentions: Matches) -> dict[str, np.ndarray]:
    """For each context, whether each mention is in it."""
    if not len(mentions.start):
        return {name: np.zeros(0, bool) for name in cues.CONTEXTS}
    search, roles = _roles()
    cue, label = search.find(tokens, hidden=mentions), search.find(tokens)
    sentences, parts = _layout(tokens)
    sections = [roles[name, "sections"] for name in cues.CONTEXTS]
    headings = label.start[np.logical_or.reduce([roles["", "headings"], *sections])[label.phrase]]
    sentences, parts = np.union1d(sentences, headings), np.union1d(parts, headings)
    commas = np.flatnonzero(tokens.among(frozenset({",", ":", "with"})))

    found = {}
    for name in cues.CONTEXTS:
        having = {role: roles[name, role][cue.phrase] for role in (*REACH, "stops")}
        stops = np.union1d(sentences, cue.start[having["stops"]])
        opening = label.start[roles[name, "sections"][label.phrase]]
        inside = _last(opening, mentions.start) >= np.maximum(_last(parts, mentions.start), 0)
        for role, reach in REACH.items():
            bounds = stops if role == "before" else np.union1d(stops, commas)
            if role.endswith("before"):
                end = _last(cue.end[having[role]], mentions.start)
                inside |= (mentions.start - end <= reach) & (_last(bounds, mentions.start) < end)
            else:
                start = _next(cue.start[having[role]], mentions.end)
                clear = (_next(bounds, mentions.end) >= start) & (_last(sentences, start) < mentions.end + (reach == 0))
                inside |= (start - mentions.end <= reach) & clear
        found[name] = inside
    return found
