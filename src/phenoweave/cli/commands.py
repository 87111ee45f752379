"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from phenoweave.cli import summaries
from phenoweave.cli.terminal import progress_bars, say, table
from phenoweave.errors import PhenoweaveError, TooLittleData

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
Out = Annotated[Path, typer.Option(help="The folder to write.")]
Seed = Annotated[int | None, typer.Option(help="In place of the study's seed.")]
EngineName = Annotated[str, typer.Option("--engine", help="duckdb, spark, or the URL of a Spark master.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a finished run in that folder.")]
Count = Annotated[int, typer.Option(min=1, help="How many to list.")]


def _version(asked: bool) -> None:
    if asked:
        import phenoweave

        say(f"phenoweave {phenoweave.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Patient representations, outcome predictions and subtypes from health records, notes and knowledge graphs."""


@app.command()
def demo(
    out: Out = Path("phenoweave-demo"),
    patients: Annotated[int, typer.Option(min=300, help="How many to simulate.")] = 5_000,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a health system and run both papers' studies on it."""
    from phenoweave.study import demo

    reports = demo.demo(out, overwrite, patients)
    say("These reports are about synthetic patients:")
    for report in reports:
        say(f"  {report.absolute()}")


@app.command()
def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A folder or file of records.")],
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.yaml"),
    label: Annotated[str | None, typer.Option(help="A column to predict.")] = None,
) -> None:
    """Recognise the records' layout and write a study for them."""
    from phenoweave.study.starting import write_study

    say(
        f"Wrote {out} for {write_study(data, out, label)}. "
        f"Next:\n  phenoweave check {out}\n  phenoweave run {out} --out run"
    )


@app.command()
def check(
    study: StudyFile,
    cohort: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the cohort, as .csv or .parquet.")
    ] = None,
    seed: Seed = None,
    engine: EngineName = "duckdb",
) -> None:
    """Show data quality, attrition and view sizes, without training."""
    from phenoweave.spec import Study
    from phenoweave.study import checking

    found = checking.check(Study.given(study, seed), cohort, engine)
    summaries.checked(found)
    if isinstance(found.fault, TooLittleData):
        say(f"Note: a run would stop. {found.fault}")
    elif found.fault:
        raise found.fault


@app.command()
def run(
    study: StudyFile,
    out: Out,
    seed: Seed = None,
    engine: EngineName = "duckdb",
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Run a study. An interrupted run goes on from where it was."""
    from phenoweave.spec import Study

    settings = Study.given(study, seed)
    from phenoweave.study import running

    summaries.finished(running.run(settings, out, engine=engine, device=device, overwrite=overwrite))


@app.command()
def apply(
    run: RunFolder,
    study: StudyFile,
    out: Out,
    engine: EngineName = "duckdb",
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Embed, score and assign another study's patients with a run's frozen model."""
    from phenoweave.study.result import load

    summaries.finished(load(run).apply(study, out, engine=engine, device=device, overwrite=overwrite))


@app.command(context_settings={"ignore_unknown_options": True})
def similar(run: RunFolder, episode_id: str, count: Count = 10) -> None:
    """List the nearest patients, and what they share."""
    from phenoweave.study.result import load

    found = load(run).similar(episode_id, count).itertuples(index=False)
    rows = ((episode, subject, float(cosine), "; ".join(shared)) for episode, subject, cosine, shared in found)
    table(f"Nearest to {episode_id}", ("Episode", "Subject", "Similarity", "Shared"), rows)


@app.command(context_settings={"ignore_unknown_options": True})
def explain(run: RunFolder, episode_id: str, count: Count = 15) -> None:
    """Show what raises and lowers one episode's prediction."""
    from phenoweave.study.result import load

    table(
        f"The prediction for {episode_id}",
        ("View", "Feature", "Effect"),
        load(run).explain(episode_id, count).itertuples(index=False),
    )


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    patients: Annotated[int, typer.Option(help="How many.")] = 5_000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same records.")] = 0,
    subtypes: Annotated[int, typer.Option(help="How many to plant, up to 6; 1 gives data with no structure.")] = 4,
    parquet: Annotated[bool, typer.Option("--parquet", help="Write Parquet in place of CSV.")] = False,
    notes: Annotated[bool, typer.Option(help="Write a note for each visit.")] = True,
) -> None:
    """Write synthetic records, notes and a graph, with the planted truth beside them."""
    from phenoweave import simulate

    say(
        "Wrote synthetic records. Next:\n  phenoweave run "
        f"{simulate.simulate(folder, patients, seed, subtypes, parquet, notes)} --out run"
    )


@app.command()
def cohort(
    study: StudyFile,
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")],
    seed: Seed = None,
    engine: EngineName = "duckdb",
) -> None:
    """Write just the cohort, reading only the events that decide it."""
    from phenoweave.spec import Study
    from phenoweave.study.exporting import export_cohort

    summaries.attrition(export_cohort(Study.given(study, seed), out, engine))


@app.command()
def export(study: StudyFile, out: Out, engine: EngineName = "duckdb") -> None:
    """Write a study's records as a MEDS dataset."""
    from phenoweave.spec import Study
    from phenoweave.study.exporting import export_meds

    export_meds(Study.read(study), out, engine)
    say(f"Wrote {out}.")


@app.command()
def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from phenoweave.spec import Study

    say(json.dumps(Study.model_json_schema(), indent=1))


def _is_machine_fault(error: Exception) -> bool:
    """A full disk or too little memory, as Python, DuckDB or Arrow reports it."""
    return isinstance(error, OSError | MemoryError) or type(error).__name__ in ("IOException", "OutOfMemoryException")


def main() -> None:
    # Imports make many objects and no garbage, and looking for some takes a fifth of a short command's time.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)
    try:
        with progress_bars():
            app()
    except PhenoweaveError as error:
        say(f"Error: {error}", error=True)
        sys.exit(2)
    except Exception as error:
        if not _is_machine_fault(error):
            raise
        say(
            f"Error: {error or 'out of memory'}. Mend that and repeat the command; a run goes on from where it was.",
            error=True,
        )
        sys.exit(
            2 if isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError) else 1
        )
