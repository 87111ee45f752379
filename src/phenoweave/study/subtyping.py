"""The subtype stage: from prepared rows to a model, its table of subtypes, and its findings."""

from typing import Any

import numpy as np
import pyarrow as pa

from phenoweave import spec
from phenoweave.models import partitions
from phenoweave.models.dcae import DCAE
from phenoweave.stats.disclosure import Figure, Ledger, Setting, share
from phenoweave.stats.tabulating import Tabulator
from phenoweave.stats.testing import explained_share
from phenoweave.study.overview import groups_of
from phenoweave.study.prepared import Prepared
from phenoweave.subtypes import maps, profiles
from phenoweave.subtypes.features import clustering_views, mixed_revisions, model_input
from phenoweave.subtypes.fitting import fit_subtypes
from phenoweave.subtypes.outcomes import survival
from phenoweave.views.describing import attribute_rows

TRACKS_CARE = 0.5


def _kinds(prepared: Prepared, views: list[str]) -> list[str]:
    return list(dict.fromkeys(prepared.views.specs[name].kind for name in views if name in prepared.views.specs))


def fit(prepared: Prepared, study: spec.Study, device: str) -> dict[str, Any]:
    """Beside a prediction, only the training rows are fitted."""
    assert study.subtypes
    views = clustering_views(study.subtypes, prepared.views)
    rows = prepared.having("split", "train") if study.predict else np.ones(len(prepared), bool)
    mixed = mixed_revisions(prepared.views, views, rows)
    data = model_input(prepared.views, views, mixed, study.subtypes.recipe)
    found = fit_subtypes(
        data if rows.all() else data.take(rows), prepared.subjects[rows], study.subtypes, study.seed, device
    )
    curve = [[k, real, chance] for k, (real, chance) in found.curve.items()]
    return {
        "model": found.model.state(),
        "views": views,
        "mixed": mixed,
        "structure": found.structure,
        "ratio": found.ratio,
        "curve": curve,
        "stabilities": found.stabilities,
    }


def assign(prepared: Prepared, stage: dict[str, Any], device: str) -> tuple[np.ndarray, pa.Table]:
    """The embedding, and the table of subtypes."""
    model = DCAE.from_state(stage["model"]).set_params(device=device)
    embedding = model.transform(model_input(prepared.views, stage["views"], stage["mixed"], model.recipe))
    labels = partitions.nearest(embedding, model.cluster_centers_)
    confidence = np.concatenate(
        [model.memberships(part).max(1) for part in np.array_split(embedding, len(labels) // 100_000 + 1)]
    )
    return embedding, pa.table({"episode_id": prepared.rows["episode_id"], "subtype": labels, "confidence": confidence})


def reference_of(prepared: Prepared, study: spec.Study) -> np.ndarray:
    """The classes that purity is measured against, with -1 for none. Of the cohort's groups, the first is the cases."""
    if "reference" in prepared.rows.column_names:
        return prepared.rows["reference"].combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
    groups = list(groups_of(prepared, study).values())
    return np.select(groups, range(len(groups)), -1) if len(groups) > 1 else np.full(len(prepared), -1)


def compare(prepared: Prepared, study: spec.Study, device: str) -> dict[str, Any]:
    from phenoweave.subtypes.grid import run_grid

    assert study.subtypes
    views = clustering_views(study.subtypes, prepared.views)
    data = model_input(prepared.views, views, mixed_revisions(prepared.views, views, np.ones(len(prepared), bool)))
    return run_grid(data, reference_of(prepared, study), study.subtypes.epochs, study.seed, device)


def _grid(grid: dict[str, Any], prepared: Prepared, study: spec.Study, ledger: Ledger) -> dict[str, Any]:
    everyone, known, rows = ledger.rows(ledger.all), ledger.rows(reference_of(prepared, study) >= 0), []
    for row in grid["rows"]:
        found = {
            "method": row["method"],
            "k": Setting(row["k"]),
            "alpha": Setting(row["alpha"]),
            "silhouette": Figure(row["silhouette"], rests_on=[everyone]),
        }
        if "majority" in row:
            found |= {
                "purity": share(ledger.part(known, row["majority"]), known),
                "ami": Figure(row["ami"], rests_on=[known]),
            }
            if "reference" not in prepared.rows.column_names:
                found["case_dominated"] = Figure(row["case_dominated"], rests_on=[known])
        rows.append(found)
    return {"rows": rows, "maps": {method: maps.density(ledger, *mapped) for method, mapped in grid["maps"].items()}}


def _care(prepared: Prepared, views: list[str], groups: list[np.ndarray]) -> float:
    """How much of the variation in the amount of care lies between subtypes."""
    counts = [
        matrix.values.sum(1)
        for name, matrix in prepared.views.matrices.items()
        if name in views and matrix.kind == "counts" and prepared.views.specs[name].kind != "attributes"
    ]
    return explained_share([np.log1p(sum(counts))[group] for group in groups]) if counts else np.nan


def _held_out(
    prepared: Prepared, study: spec.Study, tabulator: Tabulator, groups: list[np.ndarray], used: list[str]
) -> dict[str, Any]:
    def column(name: str) -> np.ndarray:
        return (
            prepared.rows[name].cast(pa.float64()).to_numpy()
            if name in prepared.rows.column_names
            else np.full(len(prepared), np.nan)
        )

    outcomes = []
    if (died := column("died_in_episode") == 1).any():
        outcomes += tabulator.levels("Died in the episode", {"": died}, groups, False)
    if np.isfinite(days := column("days_in_episode")).any():
        outcomes.append(tabulator.numbers("Days in the episode", days, groups, False))
    if len(members := groups_of(prepared, study)) > 1:
        outcomes += tabulator.levels("Cohort group", members, groups, True)
    return {
        "attributes": list(attribute_rows(tabulator, prepared.attributes, groups, "attributes" in used)),
        "outcomes": outcomes,
        "survival": survival(tabulator, groups, column("days_followed"), column("died_later") == 1),
    }


def findings(
    prepared: Prepared, study: spec.Study, stage: dict[str, Any], table: pa.Table, ledger: Ledger
) -> dict[str, Any]:
    assert study.subtypes
    labels, confidence, k = table["subtype"].to_numpy(), table["confidence"].to_numpy(), len(stage["stabilities"])
    groups, used = [labels == i for i in range(k)], _kinds(prepared, stage["views"])
    tabulator = Tabulator(ledger, prepared.subjects, pearson=study.subtypes.recipe == "paper")
    care = _care(prepared, stage["views"], groups) if k > 1 else np.nan
    profiler = profiles.Profiler(tabulator, prepared.traits, used, bool(care >= TRACKS_CARE or not stage["structure"]))
    top = profiles.distinctive(prepared.traits, used, groups, tabulator)
    everyone, sizes = ledger.rows(ledger.all), ledger.divide(ledger.all, groups, worth=10)
    cards = [
        {
            "subtype": str(i),
            "name": name,
            "episodes": size,
            "share": share(size, everyone),
            "traits": list(profiler.card(own, group)),
        }
        | {
            "confidence": Figure(confidence[group].mean() if size.value else None, rests_on=[size]),
            "stability": Figure(steady, rests_on=[size]),
        }
        for i, (name, size, group, own, steady) in enumerate(
            zip(stage.get("names") or profiles.named(top), sizes, groups, top, stage["stabilities"])
        )
    ]
    found = {
        "k": Setting(k),
        "structure": stage["structure"],
        "strength_against_shuffled": Figure(stage["ratio"], rests_on=[everyone]),
        "chosen": "given" if study.subtypes.k != "auto" else "auto",
        "views": stage["views"],
        "care_explained": Figure(care, rests_on=[everyone]),
        "tracks_care": bool(care >= TRACKS_CARE),
        "stability": [
            {"k": Setting(n), "data": Figure(real), "shuffled": Figure(chance)} for n, real, chance in stage["curve"]
        ],
        "cards": cards,
    }
    if k > 1:
        found |= {
            "heat_map": profiler.heat_map(top, groups),
            "tables": list(profiler.tables(groups, ("category", "group"))),
        }
        found |= _held_out(prepared, study, tabulator, groups, used)
        if len(members := groups_of(prepared, study)) > 1:
            cases = next(iter(members.values()))
            found["case_control"] = profiler.cases_against_controls(groups, cases, ~cases)
        tabulator.finish()
    return found | ({"grid": _grid(stage["grid"], prepared, study, ledger)} if "grid" in stage else {})
