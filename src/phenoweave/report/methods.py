"""The methods paragraph and the model card, from the settings that ran."""

from collections.abc import Iterator
from typing import Any

from phenoweave.report import summary, words
from phenoweave.report.blocks import Block, section, table, text

_CONTROLS = {
    "gra": "GRA similarity",
    "adjacency": "direct links",
    "transe": "TransE embeddings",
    "shuffled": "GRA similarity after shuffling, as a control",
}


def _rule(name: str, group: dict[str, Any]) -> str:
    often = f" on at least {group['at_least']} {group['count']}" * (group["at_least"] > 1)
    spans = "".join(f" {word} {group[word]}" for word in ("within", "spanning") if word in group)
    return f"{name} ({group['concept']}{often}{spans})"


def _participants(results: dict[str, Any]) -> str:
    cohort = results["study"]["cohort"]
    parts = [next(summary.sentences(results))]
    if cohort["groups"]:
        parts.append(
            "Subjects joined the first of these groups whose rule they met: "
            f"{words.series([_rule(*item) for item in cohort['groups'].items()])}."
        )
    if cohort["window"]:
        parts.append(f"Each episode ran for {cohort['window']} from its index date.")
    if reasons := [step["step"] for step in results["cohort"]["attrition"][1:]]:
        parts.append(f"Reasons for leaving were: {'; '.join(reason[0].lower() + reason[1:] for reason in reasons)}.")
    return " ".join(parts)


def _predictors(results: dict[str, Any]) -> str:
    study, views = results["study"], [view["view"].replace("_", " ") for view in results["data"]["views"]]
    graph = "" if study["graphs"] is None else " Codes were extended by their ancestors in the ICD hierarchies and CCS."
    if study["graphs"]:
        graph += f" Knowledge graphs ({words.series(study['graphs'])}) entered as {_CONTROLS[study['graph_as']]}."
    return f"Features were {words.series(views)}, with vocabularies and scales fitted on training rows.{graph}"


def _outcome(study: dict[str, Any], found: dict[str, Any]) -> str:
    label, at = study["predict"]["label"], study["predict"].get("at", "end")
    horizon = f" within {label['within']}" if "within" in label else f" over {label['over']}" if "over" in label else ""
    when = "at the end of the episode" if at == "end" else f"{at} after the episode's start"
    return f"The label was {found['label']}{horizon} ({found['task']}), predicted {when} from what was known by then."


def _split(study: dict[str, Any]) -> str:
    split = study["split"]
    how = (
        f"as given in the column {split['column']}"
        if "column" in split
        else f"by {split['by']} ({split['validation']:.0%} validation, {split['test']:.0%} test)"
    )
    return f"Episodes were split {how}, with each subject on one side."


def _model(study: dict[str, Any], found: dict[str, Any]) -> str:
    if study["applied"]:
        return f"A frozen model ({words.method(found['model'], found['task'])}) was applied without refitting."
    settings, balanced = study["predict"], study["cohort"]["balance"] or study["cohort"]["match"]
    held = "validation rows" + ("" if balanced else ", which then joined the training rows for a final fit")
    held = (
        f"{found['folds']} folds of the training and validation rows, whose models were averaged"
        if found.get("folds", 1) > 1
        else held
    )
    tuned = f" after {settings['tune']} trials of tuning" * bool(settings["tune"])
    chosen = (
        "their weighted blend"
        if found["model"] == "blend"
        else f"those of {words.method(found['model'], found['task'])}"
    )
    return (
        f"Supervised DCMF (Kumar et al. 2022; {settings['recipe']} recipe{tuned}), "
        f"LightGBM and {words.method('logistic', found['task']).lower()} "
        f"were fitted on the same features. Stopping, penalties, weights and calibration were chosen on {held}. "
        f"Predictions are {chosen}."
    )


def _clustering(study: dict[str, Any], found: dict[str, Any]) -> str:
    paper = study["subtypes"]["recipe"] == "paper"
    k = "chosen by stability under resampling" if found["chosen"] == "auto" else "set beforehand"
    tests = (
        "Pearson's chi-squared test and analysis of variance"
        if paper
        else "chi-squared tests, exact where an expected count was under 5, and Kruskal-Wallis tests"
    )
    return (
        "Subtypes were found by DCAE (Shao et al. 2022; "
        f"{study['subtypes']['recipe']} recipe) on {words.series(found['views'])}, with k = {found['k']} {k}. "
        f"Variables that the clustering did not see were compared by {tests}, on one episode for each subject, "
        "with Benjamini-Hochberg control."
    )


def _items(results: dict[str, Any]) -> Iterator[tuple[str, str]]:
    study = results["study"]
    source = f"records in the {study['format']} layout" if study["format"] else "tables of records"
    yield (
        "Data",
        f"The data were {'synthetic ' * study['synthetic']}{source}, "
        f"analysed with phenoweave {study['version']} and seed {study['seed']}.",
    )
    yield "Participants", _participants(results)
    yield "Predictors", _predictors(results)
    if found := results.get("prediction"):
        yield "Outcome", _outcome(study, found)
        if not study["applied"]:
            yield "Partition", _split(study)
        yield "Model", _model(study, found)
    if "subtypes" in results:
        yield "Clustering", _clustering(study, results["subtypes"])


def methods_section(results: dict[str, Any]) -> Block:
    items = list(_items(results))
    subgroups = list(dict.fromkeys(row["attribute"] for row in results.get("prediction", {}).get("subgroups", [])))
    card = [
        ("Intended use", "Research only. This is no medical device, and must not guide the care of a patient."),
        *items,
        ("Missing data", "Nothing was imputed. Whether a value is missing is itself a feature."),
        ("Results", " ".join(list(summary.sentences(results))[1:])),
        (
            "Fairness",
            f"Results are given by {words.series(subgroups)}."
            if subgroups
            else "Performance was not assessed by subgroup.",
        ),
        (
            "Limitations",
            " ".join(
                [
                    *summary.warnings(results),
                    "Results may not hold at another site or time; `phenoweave apply` measures that.",
                ]
            ),
        ),
        (
            "Privacy",
            "Counts from 1 to 10, and numbers that would give them back, are hidden. "
            "The saved model holds no patient rows, but is not differentially private.",
        ),
        (
            "Left to the authors",
            "The clinical rationale, setting and dates, sample size, ethical approval, funding, registration, "
            "and patient involvement.",
        ),
    ]
    return section(
        "Methods",
        text(" ".join(sentence for _, sentence in items)),
        table("Model card, after TRIPOD+AI", ["Item", "This study"], card, words_in=2),
    )
