"""Puts the sections together as one offline file."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from phenoweave.report import cohort, prediction, subtypes, summary, words
from phenoweave.report.blocks import Block, section
from phenoweave.report.methods import methods_section
from phenoweave.stats.disclosure import Disclosed


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("phenoweave.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["plotly"] = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    return environment.get_template(name)


def _sections(results: dict[str, Any]) -> Iterator[Block]:
    predicted, found = results.get("prediction", {}), results.get("subtypes", {})
    yield cohort.cohort_section(results)
    if predicted.get("evaluated_on"):
        yield prediction.performance_section(predicted)
    if "features" in predicted:
        yield prediction.drivers_section(predicted)
    if "grid" in predicted:
        yield prediction.grid_section(predicted)
    yield from (
        subtypes.subtype_sections(results)
        if found
        else [section("Embedding", subtypes.map_chart(results))] * (not predicted)
    )
    if "grid" in found:
        yield subtypes.grid_section(found["grid"])
    if "drift" in results:
        yield cohort.drift_section(results["drift"])
    yield cohort.data_section(results)
    yield methods_section(results)


def _tiles(results: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield words.count(results["cohort"]["subjects"]), "subjects"
    if results["cohort"]["episodes"] != results["cohort"]["subjects"]:
        yield words.count(results["cohort"]["episodes"]), "episodes"
    if (found := results.get("prediction", {})).get("evaluated_on"):
        yield (
            words.number(found["metrics"][found["model"]][found["main_metric"]]["value"]),
            words.METRICS[found["main_metric"]],
        )
        if found.get("prevalence") is not None:
            part = found["evaluated_on"].replace("train", "training")
            yield words.percent(found["prevalence"]), f"of {part} episodes have the label"
    if "subtypes" in results:
        yield str(results["subtypes"]["k"]), "subtype" + "s" * (results["subtypes"]["k"] > 1)


def render(results: Disclosed) -> str:
    if not isinstance(results, Disclosed):
        raise TypeError("only what has passed the disclosure gate can be reported")
    aims = [f"predicting {results['prediction']['label']}"] if "prediction" in results else []
    aims += ["patient subtypes"] if "subtypes" in results else []
    return template("report.html").render(
        title=words.title(words.series(aims) or "patient embeddings") + " in new data" * results["study"]["applied"],
        warnings=list(summary.warnings(results)),
        sentences=list(summary.sentences(results)),
        tiles=list(_tiles(results)),
        sections=[one for one in _sections(results) if one["blocks"]],
        version=results["study"]["version"],
    )
