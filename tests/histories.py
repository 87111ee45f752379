"""Generated histories, and the cohort that a plain reading of the rules gives for them."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

import phenoweave as pw

FIRST = date(2015, 1, 1)


def histories(seed, size=60):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"id": [f"{i:03}" for i in range(size)]})
    people["born"] = [str(FIRST - timedelta(int(days))) for days in rng.integers(17 * 365, 19 * 365, size)]
    count = size * 6
    events = pd.DataFrame(
        {
            "id": rng.choice(people.id, count),
            "code": rng.choice(["R05", "R05.3", "I10", "J45"], count, p=[0.4, 0.35, 0.1, 0.15]),
        }
    )
    events["day"] = [FIRST + timedelta(int(days)) for days in rng.integers(0, 40, count)]
    events["time"] = [f"{day} {hour:02}:30:00" for day, hour in zip(events.day, rng.integers(0, 24, count))]
    return people, events


def rule_study(people, events, at_least, within, spanning, window, before, every):
    data = {
        "subjects": {"file": people, "id": "id", "birth": "born"},
        "events": [
            {"file": events, "subject": "id", "time": "time", "kind": "diagnosis", "system": "icd10cm", "code": "code"}
        ],
    }
    groups = {
        "often": {"concept": "cough", "at_least": at_least, "within": f"{within}d", "spanning": f"{spanning}d"},
        "other": {"concept": "cough"},
    }
    require = [{"age": [18, None]}, {"without": "pressure", "from": f"-{before}d"}]
    cohort = {"groups": groups, "window": f"{window}d", "require": require, "episodes": "every" if every else "first"}
    return pw.Study(
        data=data, concepts={"cough": {"codes": ["R05*"]}, "pressure": {"codes": ["I10-I15"]}}, cohort=cohort
    )


def by_hand(people, events, at_least, within, spanning, window, before, every):
    found = set()
    for person, born in zip(people.id, map(date.fromisoformat, people.born)):
        own = events[events.id == person]
        coughs, pressures = (sorted(set(own.day[own.code.str.startswith(stem)])) for stem in ("R05", "I10"))

        def met(start, coughs=coughs):
            days = [day for day in coughs if 0 <= (day - start).days <= within]
            return next(
                (day for n, day in enumerate(days, 1) if n >= at_least and (day - start).days >= spanning), None
            )

        often = [(day, met(day)) for day in coughs if met(day)]
        group, starts = ("often", often) if often else ("other", list(zip(coughs, coughs)))
        for i, (start, known) in enumerate(starts):
            fresh = i == 0 or (every and (start - starts[i - 1][0]).days > window)
            adult = (start.year - 18, start.month, start.day) >= (born.year, born.month, born.day)
            if fresh and adult and not any(-before <= (day - start).days <= window for day in pressures):
                found.add((person, group, start, known))
    return found


def as_set(cohort):
    return set(zip(cohort.subject_id, cohort.group, cohort.start.dt.date, cohort.met.dt.date))
