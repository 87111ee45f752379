"""Negation on the NegEx kit, and the rate of mentions beside medspaCy's. Usage: notes.py [negation|rate]"""

import json
import time

import numpy as np
import pandas as pd
from harness import HERE, SHARED, WORK, chosen, peer, publish, timed
from sklearn.metrics import f1_score

import phenoweave as pw
from phenoweave.engines import parallel
from phenoweave.notes.dictionary import shipped

HEADER = ["Measure", "phenoweave", "medspaCy", "Ratio"]


def negation():
    kit = pd.read_csv(SHARED / "data/negex/sentences.csv")
    found = [
        any(pw.find_mentions([row.sentence.lower()], [row.concept.lower()])["negated"].to_pylist())
        for row in kit.itertuples()
    ]
    publish(
        "notes",
        HEADER,
        [["Negation F1, NegEx kit, lower-cased", f"{f1_score(kit.negation == 'Negated', found):.3f}", "", ""]],
    )


def rate():
    parallel.SECONDS_ALONE = float("inf")
    texts = list(pd.read_csv(SHARED / "data/mtsamples/mtsamples.csv.gz").transcription.dropna())
    terms = [entry.term for entry in shipped()]
    words = np.array(sorted({word for term in terms for word in term.split()}))
    million = terms + [
        " ".join(three)
        for three in words[np.random.default_rng(0).integers(len(words), size=(10**6 - len(terms), 3))].tolist()
    ]
    (WORK / "mentions.json").write_text(json.dumps({"texts": texts[::25], "terms": terms}))
    theirs, rows = timed(peer("spacy"), HERE / "peers/medspacy_mentions.py", WORK / "mentions.json").result, []
    for wanted in (terms, million):
        began = time.perf_counter()
        pw.find_mentions(texts, wanted)
        ours = sum(map(len, texts)) / 1e6 / (time.perf_counter() - began)
        rows.append(
            [
                f"MB/s on one core, {len(wanted):,} terms",
                f"{ours:.1f}",
                f"{theirs:.3f}" * (wanted is terms),
                f"{ours / theirs:.0f}x",
            ]
        )
    publish("notes", HEADER, rows)


if __name__ == "__main__":
    chosen({"negation": negation, "rate": rate})
