"""How episodes enter: as they were recorded, by a group's rule, or from a cohort made elsewhere.

Each way gives subject, episode (the recorded one, if it is one), episode_id, grp, began, ended, `met` (the day by
which the group's rule is known to hold), `entered` (the first day by which any rule does) and `given` (a label).
"""

from collections import Counter

from phenoweave import spec
from phenoweave.clock import DAY, span
from phenoweave.cohort.concepts import Concepts
from phenoweave.cohort.selection import Selection
from phenoweave.engines.sql import NO_KEY, NO_TEXT, NO_TIME, calendar, case, day_end, day_start, literal, select
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.plan import whole
from phenoweave.readers.records import Records, Tally
from phenoweave.spec.cohort import Imported
from phenoweave.tables import Table

_BLANK = {"episode": NO_KEY, "grp": NO_TEXT, "began": NO_TIME, "ended": NO_TIME, "met": NO_TIME, "entered": NO_TIME}
_MEDS_LABELS = ("boolean_value", "integer_value", "float_value", "categorical_value")


def _entering(source: str, **columns: str) -> str:
    return f"SELECT {select(_BLANK | {'given': NO_TEXT} | columns)} FROM {source}"


def days(text: str) -> int:
    """A span cut to whole calendar days."""
    return span(text) // DAY * DAY


def _qualifying(group: spec.Group, occurrences: str) -> str:
    """Each day from which the rule is met, with the day by which it is."""
    unit = "on_day" if group.count == "days" else "episode, CASE WHEN episode IS NULL THEN on_day END"
    units = f"SELECT subject, MIN(on_day) AS d FROM {occurrences} WHERE on_day IS NOT NULL GROUP BY subject, {unit}"
    if group.at_least == 1 and not days(group.spanning or "0d"):
        return f"SELECT DISTINCT subject, d, d AS met FROM ({units}) u"
    over = "OVER (PARTITION BY subject ORDER BY d"
    enough = f"LEAD(d, {group.at_least - 1}) {over})" if group.at_least > 1 else "d"
    frame = f"RANGE BETWEEN {days(group.spanning or '0d')} FOLLOWING AND UNBOUNDED FOLLOWING"
    spread = f"MIN(d) {over} {frame})" if days(group.spanning or "0d") else "d"
    in_time = f" AND GREATEST(enough, spread) <= d + {days(group.within)}" if group.within else ""
    return f"""
        SELECT subject, d, MIN(GREATEST(enough, spread)) AS met
        FROM (SELECT subject, d, {enough} AS enough, {spread} AS spread FROM ({units}) u) w
        WHERE enough IS NOT NULL AND spread IS NOT NULL{in_time} GROUP BY subject, d"""


def _placed(occurrences: str, records: Records) -> str:
    """Occurrences in the recorded episode that they name or fall in. Undated ones all share one day."""
    inside = f"o.episode IS NULL AND o.on_day >= {day_start('p.began')} AND o.on_day <= p.ended"
    name = records.engine.fresh("placed")
    records.engine.step(
        name,
        f"SELECT o.subject, p.episode, COALESCE(o.on_day, 0) AS on_day, o.on_day IS NOT NULL AS dated "
        f"FROM {occurrences} o JOIN episodes p ON p.subject = o.subject WHERE p.episode = o.episode OR ({inside})",
    )
    return name


def _by_rule(settings: spec.Cohort, records: Records, concepts: Concepts) -> str:
    engine = records.engine
    recorded = records.has_episodes and not settings.window and settings.episodes != "whole"
    if records.dating == "relative" and (
        not recorded or any(g.at_least > 1 or g.spanning for g in settings.groups.values())
    ):
        raise PhenoweaveError("These records have no dates, so groups cannot use `window`, `at_least` or `spanning`.")
    rules, firsts = [], not recorded and not (settings.episodes == "every" and settings.window)
    for rank, group in enumerate(settings.groups.values()):
        occurrences = concepts.occurrences(group.concept, needed=True)
        if recorded:
            occurrences = _placed(occurrences, records)
            rules.append(
                f"SELECT {rank} AS choice, q.subject, o.episode, MIN(q.d) AS d, "
                "MIN(CASE WHEN o.dated THEN q.met END) AS met "
                f"FROM ({_qualifying(group, occurrences)}) q JOIN {occurrences} o "
                "ON o.subject = q.subject AND o.on_day = q.d GROUP BY q.subject, o.episode"
            )
        else:
            days_met, each = ("MIN(d) AS d, MIN(met) AS met", " GROUP BY subject") if firsts else ("d, met", "")
            source = f"({_qualifying(group, occurrences)}) q{each}"
            rules.append(f"SELECT {rank} AS choice, subject, {NO_KEY} AS episode, {days_met} FROM {source}")
    engine.step("qualifying", " UNION ALL ".join(rules))
    previous = NO_TIME if firsts else "LAG(d) OVER (PARTITION BY q.subject ORDER BY d)"
    joined = f"""(
        SELECT q.*, f.entered, {previous} AS previous
        FROM qualifying q JOIN (SELECT subject, MIN(choice) AS choice, MIN(met) AS entered FROM qualifying GROUP BY 1) f
        ON f.subject = q.subject AND f.choice = q.choice) q"""
    common = {
        "subject": "q.subject",
        "grp": case((f"q.choice = {i}", literal(n)) for i, n in enumerate(settings.groups)),
    }
    common |= {"met": "q.met", "entered": "q.met" if len(rules) == 1 else "q.entered"}
    if recorded:
        own = {name: f"p.{name}" for name in ("episode", "episode_id", "began", "ended")}
        return _entering(f"{joined} JOIN episodes p ON p.episode = q.episode", **common, **own)
    fresh = "TRUE" if firsts else f"q.previous IS NULL OR q.d > q.previous + {days(str(settings.window))}"
    return _entering(
        f"{joined} JOIN subjects s ON s.subject = q.subject WHERE {fresh}",
        **common,
        episode_id="s.subject_id" if firsts else _dated_id("q.d"),
        began=NO_TIME if settings.episodes == "whole" else "q.d",
        ended=day_end(f"(q.d + {days(settings.window)})") if settings.window else NO_TIME,
    )


def _dated_id(time: str) -> str:
    return f"CONCAT(s.subject_id, '@', CAST({calendar(time)} AS STRING))"


def _imported(source: Imported, window: str | None, records: Records) -> str:
    if source.format == "meds":
        table = Table(records.engine, source, ["subject_id", "prediction_time"], _MEDS_LABELS)
        ended = table.time("prediction_time", exact=True).last
        own = {"ended": ended, "given": f"COALESCE({', '.join(map(table.text, _MEDS_LABELS))})"}
        moment, kept = ended, "TRUE"
    else:
        table = Table(
            records.engine, source, ["cohort_definition_id", "subject_id", "cohort_start_date", "cohort_end_date"]
        )
        moment, definition = table.time("cohort_start_date").first, table.sql(whole("cohort_definition_id"))
        named = case((f"{definition} = {literal(key)}", literal(name)) for name, key in source.definitions.items())
        ended = day_end(f"({moment} + {days(window)})") if window else table.time("cohort_end_date").last
        own = {"began": moment, "ended": ended, "grp": named if source.definitions else definition}
        kept = f"{own['grp']} IS NOT NULL"
    subject = table.sql(whole("subject_id"))
    rows = f"SELECT {subject} AS subject_id, {moment} AS moment, {select(own)} FROM {table.source} WHERE {kept}"
    records.engine.step("imported", f"SELECT DISTINCT * FROM ({rows}) r")
    key = "CAST(s.subject AS STRING)" if records.renumbered and source.format == "meds" else "s.subject_id"
    matched = f"imported i JOIN subjects s ON {key} = i.subject_id"
    total, found = (records.engine.value(f"SELECT COUNT(*) FROM {name}") for name in ("imported", matched))
    records.tallies.append(Tally(table.title, found, Counter({"its subject is not in the data": total - found})))
    number = f"ROW_NUMBER() OVER (PARTITION BY s.subject ORDER BY i.moment, {', '.join(f'i.{name}' for name in own)})"
    columns = {name: f"i.{name}" for name in own}
    return _entering(
        matched, subject="s.subject", episode_id=f"CONCAT(s.subject_id, '#', CAST({number} AS STRING))", **columns
    )


def enter(settings: spec.Cohort, records: Records, concepts: Concepts) -> Selection:
    if records.has_episodes and settings.episodes != "whole":
        ended = day_end(f"(began + {days(settings.window)})") if settings.window else "ended"
        everyone = _entering(
            "episodes", subject="subject", episode="episode", episode_id="episode_id", began="began", ended=ended
        )
    else:
        everyone = _entering("subjects", subject="subject", episode_id="subject_id")
    if settings.window and not (settings.groups or settings.source or "began" in records.present):
        raise PhenoweaveError("`cohort.window` has no date to start from. Add `groups`, or the episodes' `start`.")
    selection = Selection(records.engine, everyone, "In the data")
    if (listed := records.engine.value("SELECT COUNT(*) FROM subjects")) > (first := selection.steps[0]).subjects:
        selection.steps = [first._replace(subjects=listed), first._replace(reason="Has no episode")]
    if settings.groups:
        selection.replace(_by_rule(settings, records, concepts), "Meets no group's rule")
    elif settings.source:
        selection.replace(_imported(settings.source, settings.window, records), "Not in the imported cohort")
    return selection
