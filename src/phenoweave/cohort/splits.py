"""The split, which keeps each subject on one side, and balanced or matched groups. Adds `split`."""

from hashlib import md5

from phenoweave import spec
from phenoweave.cohort.requirements import PEOPLE, cell
from phenoweave.cohort.selection import Selection
from phenoweave.engines.sql import calendar, case, drawn, literal
from phenoweave.errors import PhenoweaveError, listed
from phenoweave.readers.records import Records
from phenoweave.tables.cells import fold

PARTS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "tuning", "dev"),
    "test": ("test", "testing", "held_out", "holdout"),
}


def _by_value(value: str, parts: dict[str, str], selection: Selection) -> None:
    table = selection.engine.lookup(list(parts.items()), written="STRING", part="STRING")
    selection.add(f"{PEOPLE} LEFT JOIN {table} v ON v.written = COALESCE({value}, '')", split="v.part")


def _sizes(value: str, selection: Selection) -> dict[str, int]:
    return dict(
        selection.engine.rows(f"SELECT COALESCE({value}, ''), COUNT(*) FROM {selection.name} c {PEOPLE} GROUP BY 1")
    )


def _given(name: str, selection: Selection, records: Records) -> None:
    column = records.columns[name]
    part_of = {word: part for part, words in PARTS.items() for word in words}
    written = sorted(_sizes(cell(column), selection))
    if odd := [text or "a blank" for text in written if fold(text) not in part_of]:
        raise PhenoweaveError(
            f"{column.title}, column '{name}' holds {listed(odd)}. Each row needs train, validation or test."
        )
    _by_value(cell(column), {text: part_of[fold(text)] for text in written}, selection)
    shared = f"SELECT subject_id FROM {selection.name} GROUP BY 1 HAVING MIN(split) <> MAX(split) ORDER BY 1 LIMIT 1"
    if subject := selection.engine.value(shared):
        raise PhenoweaveError(
            f"{column.title}, column '{name}' puts the subject '{subject}' on two sides of the split, which leaks. "
            "Give all of a subject's episodes one side, or leave `split` out."
        )


def _by_site(split: spec.Split, seed: int, selection: Selection, records: Records) -> None:
    value = f"LOWER({cell(records.columns[str(split.by)])})"
    sizes = _sizes(value, selection)
    if len(sizes) < 2:
        raise PhenoweaveError(f"The column '{split.by}' has one value, so none can be held out. Split another way.")
    waiting = sorted(sizes, key=lambda site: md5(f"{seed}:{site}".encode(), usedforsecurity=False).hexdigest())
    parts = dict.fromkeys(sizes, "train")
    for part, share in (("test", split.test), ("validation", split.validation)):
        room = share * sum(sizes.values())
        while room > 0 and len(waiting) > 1:
            site = next((s for s in waiting if sizes[s] <= 2 * room), None)
            if site is None and part in parts.values():
                break
            waiting.remove(site := site if site is not None else min(waiting, key=sizes.__getitem__))
            parts[site], room = part, room - sizes[site]
    _by_value(value, parts, selection)


def _by_time(split: spec.Split, selection: Selection, records: Records) -> None:
    if records.dating != "calendar" or not selection.any("opens IS NOT NULL"):
        raise PhenoweaveError(
            "`split: {by: time}` needs real dates, and these are shifted or absent. Split another way."
        )
    selection.drop("opens IS NULL", "Has no date to split by")
    firsts = f"SELECT MIN(opens) AS began FROM {selection.name} GROUP BY subject"
    count = selection.steps[-1].subjects
    branches = []
    for part, share in (("test", split.test), ("validation", split.test + split.validation)):
        latest = f"SELECT began FROM ({firsts}) f ORDER BY 1 DESC LIMIT {round(share * count)}"
        branches.append(
            (f"opens >= {literal(selection.engine.value(f'SELECT MIN(began) FROM ({latest}) l'))}", f"'{part}'")
        )
    selection.add(split=case(branches, "'train'"))


def assign(split: spec.Split, seed: int, selection: Selection, records: Records) -> None:
    if split.column:
        _given(split.column, selection, records)
    elif split.by == "subject":
        shares = (("test", split.test), ("validation", split.test + split.validation))
        draw = drawn(seed, "split", "subject_id")
        selection.add(
            split=case(((f"{draw} < '{int(share * 16**8):08x}'", f"'{part}'") for part, share in shares), "'train'")
        )
    else:
        if split.by == "time":
            _by_time(split, selection, records)
        else:
            _by_site(split, seed, selection, records)
        order = "ROW_NUMBER() OVER (PARTITION BY subject ORDER BY opens NULLS LAST, episode_id)"
        home = (
            f"JOIN (SELECT subject, split, {order} AS place FROM {selection.name}) h "
            "ON h.subject = c.subject AND h.place = 1"
        )
        selection.keep("h.split = c.split", "Its subject is already on another side of the split", home)


def balance(settings: spec.Cohort, seed: int, selection: Selection, records: Records, only_training: bool) -> None:
    """Within each stratum, every group keeps at most `ratio` episodes for each of the smallest group's."""
    scope = "c.split = 'train'" if only_training else "TRUE"
    engine, match = selection.engine, settings.match
    smallest = engine.value(f"SELECT grp FROM {selection.name} c WHERE {scope} GROUP BY 1 ORDER BY COUNT(*), 1 LIMIT 1")
    built_in = {"age": "FLOOR(c.age / 5)", "year": f"FLOOR({calendar('c.opens')} / 10000)"}
    keys = [built_in.get(name) or f"LOWER({cell(records.columns[name])})" for name in (match.by if match else [])]
    stratum = ", ".join(f"COALESCE(CAST({key} AS STRING), '')" for key in [scope, *keys])
    selection.add(PEOPLE, stratum=f"CONCAT_WS('|', {stratum})")
    cases = f"SELECT stratum, COUNT(*) AS n FROM {selection.name} c WHERE grp = {literal(smallest)} GROUP BY 1"
    selection.keep_ranked(
        "stratum, grp",
        drawn(seed, "balance", "episode_id"),
        f"CASE WHEN {scope} THEN COALESCE(k.n, 0) * {match.ratio if match else 1} ELSE r.place END",
        "Not drawn as a matched control" if match else "Not drawn when balancing the groups",
        f"LEFT JOIN ({cases}) k ON k.stratum = c.stratum",
    )
