"""Nothing after the prediction time, and nothing about a test subject, changes a feature or a weight."""

import numpy as np
import pandas as pd
import pytest
from helpers import prepared

import phenoweave as pw
from phenoweave import storage
from phenoweave.simulate import simulate

CHANGES = {
    "diagnoses": ("icd10", "C34.90"),
    "medications": ("drug", "leakamycin"),
    "labs": ("value", 999.0),
    "notes": ("text", "Leaky asthma."),
}


def variation(source, folder, change):
    """The simulator's mortality study, with each of its tables passed through `change`."""
    folder.mkdir()
    for file in source.iterdir():
        if file.stem in (*CHANGES, "patients", "visits"):
            change(file.stem, pd.read_csv(file)).to_csv(folder / file.name, index=False)
        else:
            (folder / file.name).write_bytes(file.read_bytes())
    study = pw.Study.read(folder / "mortality.yaml")
    study.subtypes = pw.Study(data=study.data, subtypes={"k": 3}).subtypes
    return study


def weights(study, out):
    """The saved model, less the fingerprint of its data and the subtypes' names, which describe all rows."""
    model = storage.load(pw.run(study, out).path / "model", "model")
    del model["trained_on"], model["subtypes"]["names"]
    storage.save(out / "compared", "model", model)
    return (out / "compared/model.json").read_text()


@pytest.mark.parametrize("seed", [11, 12])
def test_late_events_test_rows_and_row_order_change_nothing(tmp_path, seed):
    source, rng = simulate(tmp_path / "source", 500, seed).parent, np.random.default_rng(seed)
    plain = variation(source, tmp_path / "plain", lambda _, table: table)
    before = prepared(plain)
    rows = before.rows.to_pandas().set_index("subject_id")
    cutoffs, tested = rows.start + pd.Timedelta("24h"), rows.index[rows.split == "test"]

    def change(name, table):
        if name in CHANGES:
            late = pd.to_datetime(table.time) > table.patient_id.map(cutoffs)
            free = late | table.patient_id.isin(tested)
            assert late.any()
            table.loc[free & (rng.random(len(table)) < 0.7), CHANGES[name][0]] = CHANGES[name][1]
            table = pd.concat(
                [table[~free | (rng.random(len(table)) < 0.8)], table[late].assign(time="2030-01-01 12:00:00")]
            )
        elif name == "patients":
            table.loc[table.patient_id.isin(tested), ["region", "death", "birth"]] = ["elsewhere", np.nan, "1901-01-01"]
        return table.sample(frac=1, random_state=seed)

    changed = variation(source, tmp_path / "changed", change)
    after = prepared(changed)
    fitted = [~one.having("split", "test") for one in (before, after)]
    assert list(before.views.matrices) == list(after.views.matrices)
    for name, matrix in before.views.collection().take(fitted[0]).items():
        other = after.views.collection().take(fitted[1])[name]
        assert list(matrix.column_ids) == list(other.column_ids)
        assert (matrix.values != other.values).nnz == 0, name
    assert weights(plain, tmp_path / "one") == weights(changed, tmp_path / "two")


def test_what_is_known_when():
    ids = [f"{i:02}" for i in range(30)]
    episodes = pd.DataFrame({"id": ids, "start": "2020-01-01 08:00", "end": "2020-01-09 08:00", "y": [0, 1] * 15})
    times = {
        "on the dot": ("2020-01-02 08:00", None),
        "a second late": ("2020-01-02 08:00:01", None),
        "only a date": ("2020-01-02", None),
        "yesterday": ("2020-01-01", None),
        "recorded late": ("2020-01-01 09:00", "2020-01-03 09:00"),
        "undated": (None, None),
    }
    events = pd.DataFrame(
        [(i, code, *when) for i in ids for code, when in times.items()], columns=["id", "code", "time", "known"]
    )
    links = {"file": events, "episode": "id", "code": "code", "time": "time", "known": "known"}
    data = {
        "episodes": {"file": episodes, "id": "id", "start": "start", "end": "end"},
        "events": [links | {"kind": "order"}, links | {"kind": "bill", "billing": True}],
    }

    def seen(at):
        views = prepared(pw.Study(data=data, graph="none", predict={"label": {"column": "y"}, "at": at})).views
        return {name: set(labels[:-1]) for name, labels in views.labels.items()}

    assert seen("24h") == {"orders": {"on the dot", "yesterday"}}
    assert seen("end") == {"orders": set(times), "bills": set(times)}
