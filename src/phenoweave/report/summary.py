"""The findings in plain sentences, and what a reader must know before trusting them."""

from collections.abc import Iterator
from typing import Any

from phenoweave.report import words


def _judged(prediction: dict[str, Any], applied: bool) -> str:
    part = {"test": "labelled" if applied else "test", "validation": "validation", "train": "cross-validated training"}[
        prediction["evaluated_on"]
    ]
    return words.some(prediction["episodes"], f"{part} episodes")


def _prediction(found: dict[str, Any], applied: bool) -> Iterator[str]:
    if not found["evaluated_on"]:
        yield f"Every episode has a prediction of {found['label']}. There are no labels to judge them by."
        return
    name, own = words.METRICS[found["main_metric"]], found["metrics"][found["model"]][found["main_metric"]]
    if own["value"] is None:
        yield (
            f"Every episode has a prediction of {found['label']}. Its {name} is not given, because it would rest on, "
            "or give away, a count under 11."
        )
        return
    interval = f"95% interval {words.number(own['low'])} to {words.number(own['high'])}"
    yield (
        f"Predicting {found['label']} on {_judged(found, applied)}, the "
        f"{name[0].lower() + name[1:] if name[1].islower() else name} is {words.number(own['value'])} ({interval})."
    )
    gaps = {
        words.method(method, found["task"]): gap
        for method, gap in found["differences"].items()
        if gap["low"] is not None and method in ("lightgbm", "logistic")
    }
    verdicts = {
        "better than": [m for m, gap in gaps.items() if gap["low"] > 0],
        "worse than": [m for m, gap in gaps.items() if gap["high"] < 0],
    }
    verdicts["not clearly different from"] = [m for m, gap in gaps.items() if gap["low"] <= 0 <= gap["high"]]
    if said := [
        f"{verdict} {words.series(methods).replace('Logistic', 'logistic').replace('Ridge', 'ridge')}"
        for verdict, methods in verdicts.items()
        if methods
    ]:
        yield f"That is {', and '.join(said)}."


def _subtypes(found: dict[str, Any], applied: bool) -> Iterator[str]:
    if found["k"] == 1:
        yield (
            "No subtypes were found: the data hold no more structure than shuffled data."
            if not found["structure"]
            else "There is one subtype."
        )
    elif applied:
        yield f"Each episode was assigned to one of the model's {found['k']} subtypes."
    else:
        yield f"There are {found['k']} subtypes, " + (
            "a number chosen by how well they come back under resampling."
            if found["chosen"] == "auto"
            else "as the study asked."
        )
        if known := [card["stability"] for card in found["cards"] if card["stability"] is not None]:
            steady = sum(value >= 0.75 for value in known)
            yield (
                f"{'All' if steady == found['k'] else steady or 'None'} of them {'is' if steady < 2 else 'are'} "
                "stable, with a mean overlap of 0.75 or more."
            )


def sentences(results: dict[str, Any]) -> Iterator[str]:
    cohort, applied = results["cohort"], results["study"]["applied"]
    same = cohort["episodes"] == cohort["subjects"] and cohort["episodes"] is not None
    yield f"The cohort is {words.some(cohort['subjects'], 'subjects')}" + (
        ", with one episode each." if same else f" with {words.some(cohort['episodes'], 'episodes')}."
    )
    if "prediction" in results:
        yield from _prediction(results["prediction"], applied)
    if "subtypes" in results:
        yield from _subtypes(results["subtypes"], applied)
    if not {"prediction", "subtypes"} & set(results):
        yield "Each episode has an embedding, learned without labels."


def warnings(results: dict[str, Any]) -> Iterator[str]:
    prediction, subtypes = results.get("prediction", {}), results.get("subtypes", {})
    if results["study"]["synthetic"]:
        yield "These data are synthetic. Nothing here describes real patients."
    if suspects := [one["feature"] for one in prediction.get("screen", [])]:
        yield (
            f"Alone, each of these nearly gives the label away: {'; '.join(suspects)}. "
            "Check that it is known before the prediction is needed."
        )
    if prediction.get("evaluated_on") in ("validation", "train"):
        yield (
            "There are no test labels, so these are validation figures. The same rows guided the fitting, "
            "which flatters them a little."
        )
    if subtypes and subtypes["k"] > 1 and not subtypes["structure"]:
        yield "The data hold no more structure than shuffled data, so these subtypes are likely to be arbitrary."
    if subtypes.get("tracks_care"):
        yield "The subtypes largely track how much care patients received, rather than what kind."
    drift = results.get("drift", {}).get("views", [])
    if missing := [view["view"] for view in drift if view["missing"]]:
        yield (
            f"These data lack what the model knows as {words.series(missing)}, "
            "so its results may be worse than in training."
        )
