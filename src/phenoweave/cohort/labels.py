"""The prediction time and the label, with the right denominators. Adds `cutoff`, `sees_end` and `label`."""

from phenoweave import spec
from phenoweave.clock import DAY, NEVER, span
from phenoweave.codes import hierarchy
from phenoweave.codes.systems import DIAGNOSES, dotted, node, stem_length
from phenoweave.cohort.concepts import Concepts
from phenoweave.cohort.requirements import ACTIVITY
from phenoweave.cohort.selection import Selection
from phenoweave.engines.sql import NO_TEXT, among, day_end, day_start, earliest, literal
from phenoweave.errors import PhenoweaveError
from phenoweave.readers.records import Records, Term
from phenoweave.tables.cells import fold

_NOT_ADMISSIONS = ("outpatient", "amb", "ambulatory", "office", "wellness", "emergency room", "emer", "vr", "hh")
DIED = f"COALESCE(c.died, {earliest('c.death')} <= COALESCE(c.ended, {NEVER}), FALSE)"
"""Whether the subject died in the episode."""


def _flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN '1' ELSE '0' END"


def set_cutoff(predict: spec.Predict | None, selection: Selection) -> None:
    if predict is None:
        selection.add(cutoff=f"COALESCE({day_end('closes')}, {NEVER})", sees_end="TRUE")
    elif predict.at in (None, "end"):
        selection.add(cutoff=f"COALESCE(closes, {NEVER})", sees_end="TRUE")
    else:
        if not selection.any("opens IS NOT NULL"):
            raise PhenoweaveError(
                "`predict.at` counts from the episode's start. Name the `start` column, or events' times."
            )
        selection.drop("opens IS NULL", "Has no start to count from")
        cutoff = f"opens + {span(str(predict.at))}"
        selection.add(cutoff=cutoff, sees_end=f"COALESCE(ended <= {cutoff}, FALSE)")
        selection.drop("ended < cutoff", "Ended before the prediction time")
        selection.drop("death <= cutoff", "Died before the prediction time")
    if predict and not predict.label.group:
        selection.drop(
            f"entered > {day_start('cutoff')}", "Not yet known to meet a group's rule at the prediction time"
        )


def follow_up(selection: Selection, records: Records, rule: str) -> None:
    """Adds `followed`: until when an outcome would be on record."""
    engine = records.engine
    last = f"(SELECT subject, MAX(known) AS latest FROM {ACTIVITY} a GROUP BY 1)"
    if engine.rows("SELECT 1 FROM periods WHERE closed IS NOT NULL LIMIT 1"):
        joins = selection.summary(
            "periods", "COALESCE(e.opened <= c.cutoff, TRUE)", hi=f"MAX(COALESCE(e.closed, {NEVER}))"
        )
        selection.add(joins, followed="COALESCE(x.hi, c.cutoff)")
    elif records.deaths_known_for is not None and rule != "last_record":
        joins = selection.summary("episodes", "TRUE", hi="MAX(e.ended)")
        selection.add(joins, followed=f"x.hi + {records.deaths_known_for}")
    elif rule == "last_record":
        selection.add(f"LEFT JOIN {last} x ON x.subject = c.subject", followed="x.latest")
    else:
        # One subject in a thousand may have a mistyped year without moving the end of the extract.
        engine.step(
            "latest",
            f"SELECT GREATEST(x.latest, s.death) AS latest FROM {last} x JOIN subjects s ON s.subject = x.subject",
        )
        strays = 1 + engine.value("SELECT COUNT(latest) FROM latest") // 1000
        end = engine.value(
            f"SELECT MIN(latest) FROM (SELECT latest FROM latest ORDER BY 1 DESC NULLS LAST LIMIT {strays}) t"
        )
        selection.add(followed=f"CAST({literal(end)} AS BIGINT)")


def _outcome_time(study: spec.Study, outcome: str, selection: Selection, concepts: Concepts) -> None:
    """Adds `outcome`: the first one since the episode's start."""
    records = concepts.records
    if outcome in study.concepts:
        own = "e.episode = c.episode"
        since = own if records.dating == "relative" else f"{own} OR e.happened >= c.opens"
        moment = f"MIN(COALESCE(e.happened, {NEVER}))"
        joins = selection.summary(
            concepts.occurrences(outcome), since, lo=moment, n=f"COUNT(CASE WHEN {own} THEN 1 END)"
        )
        selection.add(joins, outcome="x.lo", linked="x.n > 0")
    elif outcome == "readmission":
        if not {"began", "ended"} <= records.present:
            raise PhenoweaveError(
                "A readmission needs the episodes' `start` and `end`. Name them under `data.episodes`."
            )
        types = [fold(name) for need in study.cohort.require for name in need.visit_type]
        admitted = (
            among("LOWER(e.visit)", types)
            if types
            else f"NOT COALESCE({among('LOWER(e.visit)', _NOT_ADMISSIONS)}, FALSE)"
        )
        later = f"e.began > c.opens AND e.began >= {earliest('c.closes')} AND {admitted}"
        selection.add(selection.summary("episodes", later, lo="MIN(GREATEST(e.began, c.cutoff + 1))"), outcome="x.lo")
    else:
        selection.add(outcome="death")


def _outcome(study: spec.Study, predict: spec.Predict, selection: Selection, concepts: Concepts, scoring: bool) -> None:
    """When `scoring` new patients, an episode whose outcome is not known yet stays, without a label."""
    label, records = predict.label, concepts.records
    outcome = str(label.outcome)
    unknown: dict[str, str] = {}
    if outcome in study.concepts:
        concepts.occurrences(outcome, needed=not scoring)
    elif outcome == "death" and not ({"death", "died"} & records.present or scoring):
        raise PhenoweaveError(
            "The outcome 'death' needs the subjects' `death` or the episodes' `died` column. Name one."
        )
    if outcome == "length_of_stay" and outcome not in study.concepts:
        if label.over:
            selection.drop(f"cutoff - began > {span(label.over)}", "Had the outcome before the prediction time")
        value = (
            _flag(f"ended - began > {span(label.over)}")
            if label.over
            else f"CAST((ended - began) / {literal(float(DAY))} AS STRING)"
        )
        unknown["Has no start or no end"] = "ended IS NULL OR began IS NULL"
    else:
        _outcome_time(study, outcome, selection, concepts)
        if predict.at == "end":
            selection.drop(f"COALESCE(died, {earliest('death')} <= cutoff)", "Died before the prediction time")
        selection.drop("outcome <= cutoff", "Had the outcome before the prediction time")
        if label.within:
            if records.dating == "relative":
                raise PhenoweaveError(
                    "These records have no dates after the episode, so `within` cannot be used. Remove it."
                )
            horizon = f"cutoff + {span(label.within)}"
            had = f"COALESCE({earliest('outcome')} <= {horizon}, FALSE)"
            unknown["Died within the horizon, without the outcome"] = f"NOT {had} AND {earliest('death')} <= {horizon}"
            unknown["Followed for less than the horizon"] = (
                f"NOT {had} AND death IS NULL AND COALESCE({day_end('followed')} < {horizon}, TRUE)"
            )
        else:
            ending = f"COALESCE(ended, {NEVER})"
            had = f"COALESCE(linked OR {earliest('outcome')} <= {ending}, FALSE)" if outcome in study.concepts else DIED
            if "ended" in records.present:
                unknown["Has not ended"] = f"NOT {had} AND ended IS NULL AND episode IS NOT NULL AND died IS NULL"
        value = _flag(had)
    if scoring:
        if outcome == "death" and not {"death", "died"} & records.present:
            value = NO_TEXT
        value = (
            f"CASE WHEN NOT COALESCE({' OR '.join(f'({test})' for test in unknown.values()) or 'FALSE'}, "
            f"FALSE) THEN {value} END"
        )
    else:
        for reason, condition in unknown.items():
            selection.drop(condition, reason)
    selection.add(label=value)


def _grouped(term: Term, grouping: str) -> str | None:
    if term.system not in DIAGNOSES:
        return term.code if grouping == "category" else None
    if grouping == "chapter":
        return hierarchy.chapter(term.system, term.code)
    if grouping == "category":
        return dotted(term.system, term.code[: stem_length(term.system, term.code)])
    category = hierarchy.ccs_category(term.system, term.code)
    return category and hierarchy.description(node("ccs", category))


def primary_diagnosis(grouping: str, selection: Selection, records: Records, column: str, needed: bool) -> None:
    """Also makes `primaries`: each episode's primary diagnoses, which are then no features."""
    engine, diagnoses = records.engine, {t: key for t, key in records.terms.keys.items() if t.kind == "diagnosis"}
    names = engine.lookup(
        [(key, _grouped(term, grouping)) for term, key in diagnoses.items()], term="INT", name="STRING"
    )
    own = "e.episode = c.episode OR (c.episode IS NULL AND COALESCE(e.happened BETWEEN c.opens AND c.closes, TRUE))"
    engine.step(
        "primaries",
        f"SELECT c.episode_id, e.term, n.name, e.happened FROM {selection.name} c JOIN events e "
        "ON e.subject = c.subject "
        f"JOIN {names} n ON n.term = e.term WHERE e.place = 1 AND ({own})",
    )
    if needed and not engine.rows("SELECT 1 FROM primaries WHERE name IS NOT NULL LIMIT 1"):
        raise PhenoweaveError(
            "No ICD diagnosis is marked as primary. Give the diagnoses a `rank` column, or list the `code` columns "
            "with the primary one first."
        )
    order = "ROW_NUMBER() OVER (PARTITION BY episode_id ORDER BY happened DESC NULLS LAST, name)"
    latest = f"(SELECT episode_id, name, {order} AS place FROM primaries WHERE name IS NOT NULL)"
    selection.add(f"LEFT JOIN {latest} x ON x.episode_id = c.episode_id AND x.place = 1", **{column: "x.name"})


def set_label(study: spec.Study, selection: Selection, concepts: Concepts, scoring: bool) -> None:
    """A label in a column of the data is read later, with the attributes."""
    predict = study.predict
    if predict is None or predict.label.column:
        selection.add(label="given")
    elif predict.label.outcome:
        _outcome(study, predict, selection, concepts, scoring)
    elif predict.label.primary_diagnosis:
        primary_diagnosis(predict.label.primary_diagnosis, selection, concepts.records, "label", not scoring)
    else:
        selection.add(label=f"CASE WHEN grp IS NOT NULL THEN {_flag(f'grp = {literal(predict.label.group)}')} END")
