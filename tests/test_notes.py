import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import phenoweave as pw
from phenoweave.engines import parallel
from phenoweave.notes import mentions

FLAGS = ("negated", "uncertain", "historical", "hypothetical", "other_person")
CONTEXTS = {
    "": [
        "She has a cough.",
        "No fever but a cough.",
        "No fever. Cough.",
        "No increase in cough.",
        "Not only cough.",
        "3 week history of cough",
        "No fever\nCough since May",
        "Denies fever, and has a cough",
        "Her husband reports a cough at night.",
        "FAMILY HISTORY: gout.\nASSESSMENT: cough",
        "History of gout, presents with cough",
        "Cough, culture was negative",
        "**Plan** cough syrup",
    ],
    "negated": [
        "No cough.",
        "Denies fever, chills or\ncough.",
        "Cough: none",
        "Cough was not noted.",
        "She doesn't have a cough",
        "The cough has resolved.",
        "cough-free",
        "Negative for [**Name 12**] cough",
        "Without fever as per Dr. smith or cough",
    ],
    "uncertain": ["Possible cough.", "Rule out cough.", "Cough cannot be excluded."],
    "historical": ["History of cough.", "PAST MEDICAL HISTORY:\n1. Gout.\n2. Cough.", "Had a cough as a child."],
    "hypothetical": ["Call if a cough develops.", "Codeine as needed for cough."],
    "other_person": [
        "Her son has a cough.",
        "Family history:\nMother: gout. Cough too.",
        "Chronic cough in his father.",
    ],
}


@pytest.mark.parametrize(("flag", "text"), [(flag, text) for flag, texts in CONTEXTS.items() for text in texts])
def test_context(flag, text):
    (found,) = pw.find_mentions([text], ["cough"]).to_pylist()
    assert [name for name in FLAGS if found[name]] == [flag] * bool(flag)


def test_whole_words_longest_match_plurals_case_and_offsets():
    text = "😀 Chest  PAINS, pain; painless Crohn’s, non-small-cell, Ménière, hearing aid [**Pain 1**] allergies"
    terms = ["pain", "chest pain", "crohns", "non small cell", "meniere", "AIDS", "allergy", "", "ain"]
    found = pw.find_mentions([None, text], terms).to_pylist()
    assert [text[m["start"] : m["end"]] for m in found] == [
        "Chest  PAINS",
        "pain",
        "Crohn’s",
        "non-small-cell",
        "Ménière",
        "allergies",
    ]
    assert {m["document"] for m in found} == {1}


def test_context_and_phrases_stop_at_a_texts_end():
    found = pw.find_mentions(
        ["no chest", "pain", "cough", "denied"], {"chest pain": "x", "pain": "ache", "cough": "cough"}
    ).to_pylist()
    assert [(m["document"], m["term"], m["negated"]) for m in found] == [(1, "ache", False), (2, "cough", False)]


def test_nothing_in_gives_an_empty_table_with_its_columns():
    for texts, terms in (([], ["a"]), ([""], ["a"]), (["a"], [])):
        assert pw.find_mentions(texts, terms).column_names == ["document", "term", "start", "end", *FLAGS]


WORDS = st.lists(st.sampled_from(["ab", "abc", "b", "cd"]), min_size=1, max_size=3).map(" ".join)


@given(st.lists(st.lists(WORDS, max_size=6).map(" ".join), max_size=4), st.sets(WORDS, min_size=1, max_size=5))
def test_matches_equal_those_of_a_regular_expression(texts, terms):
    pattern = re.compile(rf"\b({'|'.join(sorted(terms, key=len, reverse=True))})\b")
    expected = [(i, m[0], m.start()) for i, text in enumerate(texts) for m in pattern.finditer(text)]
    assert [
        (m["document"], m["term"], m["start"]) for m in pw.find_mentions(texts, sorted(terms)).to_pylist()
    ] == expected


def test_a_stream_over_several_processes_gives_the_same_table(monkeypatch):
    texts = [text for some in CONTEXTS.values() for text in some]
    alone = pw.find_mentions(texts, ["cough", "fever"])
    monkeypatch.setattr(parallel, "SECONDS_ALONE", 0)
    monkeypatch.setattr(mentions, "_BATCH_CHARACTERS", 100)
    assert pw.find_mentions(iter(texts), ["cough", "fever"]).equals(alone)
