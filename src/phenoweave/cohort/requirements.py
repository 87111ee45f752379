"""What an episode must meet to stay: first what makes sense at all, then the study's own list."""

from phenoweave import spec
from phenoweave.clock import ALWAYS, NEVER, midnight
from phenoweave.cohort.concepts import Concepts
from phenoweave.cohort.entry import days
from phenoweave.cohort.selection import Selection
from phenoweave.engines.sql import NO_KEY, NO_TIME, among, calendar, day_start
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.records import Column, Records
from phenoweave.tables.cells import fold

_OLDEST = 125
ACTIVITY = f"""(
    SELECT subject, episode, happened, known FROM events WHERE happened > {ALWAYS}
    UNION ALL SELECT subject, episode, happened, known FROM notes
    UNION ALL SELECT subject, episode, began, COALESCE(ended, began) FROM episodes)"""
PEOPLE = "JOIN subjects s ON s.subject = c.subject LEFT JOIN episodes p ON p.episode = c.episode"


def cell(column: Column) -> str:
    """A carried column, under the joins in PEOPLE."""
    return f"{'s' if column.owner == 'subjects' else 'p'}.{column.sql}"


def _age(records: Records, moment: str) -> str:
    """Whole years. Ages that were masked as 300 or `> 89` become 90."""
    written = next((column for name, column in records.columns.items() if fold(name) == "age"), None)
    if "birth" in records.present:
        years = f"FLOOR(({calendar(moment)} - {calendar('s.birth')}) / 10000)"
    elif written:
        number = f"TRY_CAST(regexp_extract({cell(written)}, '[0-9]+', 0) AS INT)"
        years = f"({number} + CASE WHEN {cell(written)} LIKE '>%' AND {cell(written)} NOT LIKE '>=%' THEN 1 ELSE 0 END)"
    else:
        return NO_KEY
    return f"CAST(CASE WHEN {years} > {_OLDEST} THEN 90 WHEN {years} >= 0 THEN {years} END AS INT)"


def describe(selection: Selection, records: Records, timed: bool) -> None:
    """Adds `opens` and `closes` (the episode's ends, or else its first and last record), age and death.

    `timed` says that predictions are made at a set time, so that nothing may be taken from the episode's end.
    """
    if selection.any("began IS NULL OR ended IS NULL"):
        own = (
            "(c.began IS NULL OR c.ended IS NULL) AND (c.episode IS NULL OR e.episode = c.episode OR e.episode IS NULL)"
        )
        joins = selection.summary(ACTIVITY, own, lo="MIN(e.happened)", hi="MAX(e.known)")
        selection.add(joins, opens="COALESCE(c.began, x.lo)", closes="COALESCE(c.ended, x.hi)")
    else:
        selection.add(opens="began", closes="ended")
    deaths = (
        f"(SELECT subject, {NO_TIME if records.dating == 'relative' else 'MIN(ended)'} AS death FROM episodes "
        "WHERE died GROUP BY 1)"
    )
    selection.add(
        f"{PEOPLE} LEFT JOIN {deaths} d ON d.subject = c.subject",
        subject_id="s.subject_id",
        age=_age(records, "c.opens" if timed else "COALESCE(c.began, c.closes)"),
        death="COALESCE(s.death, d.death)",
        died="p.died",
    )
    selection.drop("ended < began", "Ends before it starts")
    selection.drop("death < began", "Death recorded before the start")


def _occurs(need: spec.Requirement, selection: Selection, concepts: Concepts) -> str:
    start = day_start("c.opens")
    lo = ALWAYS * 2 if need.from_ == "ever" else f"{start} + {days(need.from_ or '0d')}"
    hi = NEVER if need.to == "ever" else f"{start} + {days(need.to)}" if need.to else "c.closes"
    inside = f"(e.on_day >= {lo} AND e.on_day <= {hi})"
    if concepts.records.dating == "relative":
        inside = f"({inside} AND e.episode = c.episode)"
    if need.from_ == "ever":
        inside += " OR (e.on_day IS NULL AND e.episode IS NULL)" + " OR e.on_day IS NULL" * (need.to == "ever")
    if not need.to and not (need.from_ and need.from_ != "ever" and days(need.from_) > 0):
        inside += (
            " OR e.episode = c.episode OR (e.on_day IS NULL AND (e.episode IS NULL OR c.began IS NULL AND c.episode "
            "IS NULL))"
        )
    occurrences = concepts.occurrences(str(need.with_ or need.without), needed=bool(need.with_))
    return selection.summary(occurrences, inside, n="COUNT(DISTINCT COALESCE(e.on_day, 0))")


def _between(value: str, low: object, high: object) -> str:
    return " AND ".join(
        [
            f"{value} IS NOT NULL",
            *[f"{value} >= {low}"] * (low is not None),
            *[f"{value} <= {high}"] * (high is not None),
        ]
    )


def _range(low: object, high: object) -> str:
    return f"{low} or later" if high is None else f"up to {high}" if low is None else f"{low} to {high}"


def require(need: spec.Requirement, selection: Selection, concepts: Concepts) -> None:
    records = concepts.records
    if need.age:
        if not selection.any("age IS NOT NULL"):
            raise PhenoweaveError("`age` needs the subjects' `birth` and dated records, or an attribute called age.")
        selection.keep(_between("c.age", *need.age), f"Age unknown or not {_range(*need.age).replace('later', 'more')}")
    elif need.with_ or need.without:
        when = f" from {need.from_ or 'the start'} to {need.to or 'the end'}" if need.from_ or need.to else ""
        often = f" on {need.at_least} days" * (need.at_least > 1)
        reason = f"Has no {need.with_}{often}{when}" if need.with_ else f"Has {need.without}{often}{when}"
        selection.keep(
            f"COALESCE(x.n, 0) {'>=' if need.with_ else '<'} {need.at_least}",
            reason,
            _occurs(need, selection, concepts),
        )
    elif need.visit_type:
        if "visit" not in records.present:
            raise PhenoweaveError("`visit_type` needs the episodes' `type` column. Add it under `data.episodes`.")
        overlaps = "c.episode IS NULL AND e.began <= c.closes AND COALESCE(e.ended, e.began) >= c.opens"
        typed = among("LOWER(e.visit)", map(fold, need.visit_type))
        joins = selection.summary("episodes", f"{typed} AND (e.episode = c.episode OR {overlaps})", n="COUNT(*)")
        selection.keep("x.n > 0", f"No visit of type {' or '.join(need.visit_type)}", joins)
    elif need.prior_observation:
        stated = records.engine.rows("SELECT 1 FROM periods WHERE opened IS NOT NULL LIMIT 1")
        periods = (
            "periods"
            if stated
            else f"(SELECT subject, MIN(happened) AS opened, {NO_TIME} AS closed FROM {ACTIVITY} a GROUP BY 1)"
        )
        joins = selection.summary(periods, f"COALESCE(e.closed, {NEVER}) >= c.opens", lo="MIN(e.opened)")
        long_enough = f"{day_start('x.lo')} <= {day_start('c.opens')} - {days(need.prior_observation)}"
        selection.keep(long_enough, f"Observed for less than {need.prior_observation} before", joins)
    elif need.dates:
        if records.dating != "calendar":
            raise PhenoweaveError("These records' dates are shifted or absent, so `dates` means nothing. Remove it.")
        ends = (day and midnight(day) for day in need.dates)
        selection.keep(_between(day_start("c.opens"), *ends), f"Start not {_range(*need.dates)}")
