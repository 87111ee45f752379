import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import phenoweave as pw
from phenoweave.report.page import render
from phenoweave.stats.disclosure import Figure, Ledger, share


def highest(sums, known, size, cell):
    """The most that a cell can be, to someone who knows the sums and every number shown."""
    bounds = [(known[i], known[i]) if known[i] is not None else (0, 10**6) for i in range(size)]
    return -linprog(-np.eye(size)[cell], A_eq=sums, b_eq=np.zeros(len(sums)), bounds=bounds).fun


@given(st.lists(st.sampled_from([0, 1, 4, 10, 11, 12, 40, 300]), min_size=9, max_size=9).filter(any))
def test_no_small_cell_of_a_table_can_be_worked_out_from_its_margins(cells):
    place = np.repeat(np.arange(9), cells)
    ledger, rows, columns = (
        Ledger(np.arange(len(place))),
        [place // 3 == i for i in range(3)],
        [place % 3 == i for i in range(3)],
    )
    counts = [count for row in ledger.cross(columns, rows) for count in row] + [
        ledger.rows(mask) for mask in (*rows, *columns, ledger.all)
    ]
    shown = ledger.disclose({"counts": counts})["counts"]
    members = [np.arange(9) // 3 == i for i in range(3)] + [np.arange(9) % 3 == i for i in range(3)] + [np.ones(9)]
    sums = np.hstack([members, -np.eye(7)])
    for i, count in enumerate(counts):
        assert shown[i] in (None, count.value)
        if 0 < count.value < 11:
            assert highest(sums, shown, 16, i) > 10.99
    if all(cell == 0 or cell > 10 for cell in cells):
        assert None not in shown


def test_percentages_complements_and_near_subsets_are_hidden():
    index = np.arange(200)
    ledger = Ledger(index)
    (nearly_all,), (wide,), (narrow,), (safe,) = (ledger.divide(ledger.all, [index < n]) for n in (195, 60, 57, 120))
    everyone = ledger.rows(ledger.all, worth=50)
    found = ledger.disclose({"a": share(nearly_all, everyone), "b": [wide, narrow], "c": share(safe, everyone)})
    assert (found["a"], found["b"].count(None), found["c"]) == (None, 1, 0.6)


def test_many_episodes_of_few_subjects_are_a_small_count():
    ledger = Ledger(np.append(np.zeros(50), np.arange(1, 101)))
    (one_person,) = ledger.divide(ledger.all, [np.arange(150) < 50])
    assert ledger.disclose({"n": one_person, "mean": Figure(3.0, rests_on=[one_person])}) == {"n": None, "mean": None}


def test_nothing_gets_round_the_gate(both):
    with pytest.raises(TypeError, match="bare int"):
        Ledger(np.arange(20)).disclose({"table": [{"n": 3}]})
    with pytest.raises(TypeError, match="disclosure gate"):
        render(both.results)


COUNT_KEYS = {
    "count",
    "episodes",
    "subjects",
    "episodes_left",
    "subjects_left",
    "read",
    "used",
    "events",
    "unknown",
    "positives",
}
COUNT_MAPS = {"left_out", "groups", "events", "split"}


def counts_in(value, counted=False):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from counts_in(item, key in COUNT_KEYS | COUNT_MAPS or (counted and isinstance(item, int)))
    elif isinstance(value, list):
        for item in value:
            yield from counts_in(item)
    elif counted and type(value) is int:
        yield value


@pytest.fixture(scope="module", params=[0, 1])
def rare(request, tmp_path_factory):
    """A cohort in which every kind of table has a rare cell, and a few rows carry a name."""
    rng, size = np.random.default_rng(request.param), 420
    ids = np.array([f"MRN{n}" for n in rng.choice(10**9, size, replace=False)])
    few = np.arange(size) < 3 + 6 * request.param
    kind = rng.integers(2, size=size)
    people = pd.DataFrame(
        {
            "id": ids,
            "age": np.where(np.arange(size) > size - 5, 10, rng.integers(18, 95, size)),
            "sex": np.where(few, "Quillfeather", rng.choice(["f", "m"], size)),
        }
    )
    people = people.assign(
        ward=np.where(few, "<script>x", np.where(kind, "=1+1", "<script>alert(1)</script>")),
        y=(rng.random(size) < 0.2 + 0.4 * kind).astype(int),
    )
    owner = np.repeat(np.arange(size), 6)
    codes = np.array([["I50.9", "I10", "I48.91", "R05"], ["J45.909", "J44.9", "J30.9", "R05"]])[
        kind[owner], rng.integers(4, size=len(owner))
    ]
    events = pd.DataFrame(
        {
            "id": ids[owner],
            "code": np.where(few[owner], "QUILLFEATHER", codes),
            "drug": np.where(few[owner], "Quillfeather's mix", np.where(kind[owner], "<b>bold</b>", "aspirin")),
        }
    )
    notes = people.assign(text=np.where(few, "Mrs Quillfeather has asthma. ", "Has asthma. ") + people.id)
    data = {
        "subjects": {"file": people, "id": "id", "attributes": ["age", "sex", "ward"], "drop": {"id": [ids[50]]}},
        "events": [
            {"file": events, "subject": "id", "kind": "diagnosis", "system": "icd10cm", "code": "code", "name": "drug"},
            {"file": events, "subject": "id", "kind": "medication", "code": "drug"},
            {"file": notes, "subject": "id", "kind": "note", "text": "text"},
        ],
    }
    study = pw.Study(
        data=data,
        cohort={"require": {"age": [18, None]}},
        predict={"label": {"column": "y"}, "subgroups": ["ward"]},
        subtypes={"k": 3},
    )
    return pw.run(study, tmp_path_factory.mktemp("rare") / "run"), ids


def downloads(result):
    return [
        base64.b64decode(text).decode("utf-8-sig")
        for text in re.findall(r"text/csv;base64,([^\"]+)", result.report.read_text())
    ]


def test_no_id_or_rare_name_leaves_the_private_folder(rare):
    result, ids = rare
    public = [file.read_bytes() for file in result.path.rglob("*") if file.is_file() and "private" not in file.parts]
    content = b"".join(public).decode("latin-1").lower() + "".join(downloads(result)).lower()
    assert len(public) > 6
    assert not re.search(r"mrn\d{5}|quill", content)
    assert (
        ids[0] in (result.path / "private/study.yaml").read_text() + (result.path / "private/explorer.html").read_text()
    )
    assert {path.stat().st_mode & 0o077 for path in (result.path / "private").rglob("*")} | {
        (result.path / "private").stat().st_mode & 0o077
    } == {0}


def test_no_small_count_is_shown_or_left_by_subtraction(rare):
    results = {key: value for key, value in rare[0].results.items() if key != "study"}
    shown = list(counts_in(results))
    assert len(shown) > 100
    assert not [n for n in shown if 0 < n < 11]
    cohort, rests = results["cohort"], []

    def rest(total, parts):
        if total is not None:
            rests.append(total - sum(part for part in parts if part is not None))

    sizes = [
        size
        for size in (
            results["data"]["tables"][0]["read"],
            results["data"]["tables"][0]["used"],
            *(step["subjects"] for step in cohort["attrition"]),
        )
        if size
    ]
    rests += [a - b for a in sizes for b in sizes if a > b]
    rest(cohort["episodes"], cohort["split"].values())
    rest(cohort["episodes"], [card["episodes"] for card in results["subtypes"]["cards"]])
    tables = [
        (cohort["table_one"]["rows"], cohort["table_one"]["columns"]),
        (results["subtypes"]["attributes"], results["subtypes"]["cards"]),
    ]
    tables += [(table["rows"], results["subtypes"]["cards"]) for table in results["subtypes"]["tables"]]
    for rows, columns in tables:
        for variable in {row["variable"] for row in rows if row["level"] is not None}:
            for i, column in enumerate(columns):
                rest(
                    column["episodes"],
                    [
                        row["cells"][i]["count"]
                        for row in rows
                        if row["variable"] == variable and row["level"] is not None
                    ],
                )
    for row in cohort["table_one"]["rows"]:
        if row["level"]:
            rest(row["cells"][0]["count"], [cell["count"] for cell in row["cells"][1:]])
    assert len(rests) > 20
    assert not [n for n in rests if 0 < n < 11]


def test_users_text_stays_text(rare):
    page = rare[0].report.read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    figures = "".join(
        json.dumps(json.loads(figure)) for figure in re.findall(r'<script type="application/json">(.*?)</script>', page)
    )
    assert "&lt;script&gt;" in figures
    assert "<script>" not in figures
    assert not [text for text in downloads(rare[0]) if re.search(r"(?m)(^|,)\"?=", text)]
