"""Writes the records as a MEDS 0.4 dataset. An event's `time` is when it became known, so that no tool looks ahead."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phenoweave.codes.systems import ICD, dotted
from phenoweave.engines.sql import NO_KEY, NO_NUMBER, NO_TEXT, NO_TIME
from phenoweave.readers.layouts.meds import OWN
from phenoweave.readers.records import Records, Term

_TIME = pa.timestamp("us")
_DATA = pa.schema(
    [
        ("subject_id", pa.int64()),
        ("time", _TIME),
        ("code", pa.string()),
        ("numeric_value", pa.float32()),
        ("text_value", pa.large_string()),
        ("kind", pa.string()),
        ("source_subject_id", pa.string()),
        ("episode_id", pa.string()),
        ("happened", _TIME),
        ("exact_value", pa.float64()),
        ("rank", pa.int32()),
    ]
)
_WORDS = pa.list_(pa.string())
_CODES = pa.schema(
    [
        ("code", pa.string()),
        ("description", pa.string()),
        *((n, _WORDS) for n in ("parent_codes", "term", "names", "aliases")),
    ]
)
_SHARD_SUBJECTS = 100_000
_VOCABULARIES = {"icd9proc": "ICD9Proc", "rxnorm": "RxNorm"}


def _code(term: Term) -> str:
    parts = [term.kind.upper(), term.system.upper(), term.code, term.unit, term.level]
    return "//".join(parts).rstrip("/")


def _code_rows(records: Records, marks: list[str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"code": code} for code in marks]
    for term in records.terms.keys:
        standard = term.system in ICD or term.system in ("snomed", "loinc", "rxnorm")
        parent = f"{_VOCABULARIES.get(term.system, term.system.upper())}/{dotted(term.system, term.code)}"
        known = {field: sorted(getattr(records.terms, field).get(term.node, ())) for field in ("names", "aliases")}
        row = {"code": _code(term), "description": records.terms.name(term.node), "term": list(term)}
        rows.append(row | known | {"parent_codes": [parent] * standard})
    return rows


def _people(records: Records, folder: Path, owner: str, keys: dict[str, str], times: dict[str, str]) -> dict[str, Any]:
    """Write the subjects or episodes, and return the settings that read them back."""
    carried = {name: column for name, column in records.columns.items() if column.owner == owner}
    given = {key: sql for key, sql in (keys | times).items() if sql in records.present or "_" in sql}
    columns = {f"#{key}": sql for key, sql in given.items()} | {name: column.sql for name, column in carried.items()}
    table = records.engine.fetch(f"SELECT {', '.join(columns.values())} FROM {owner} ORDER BY 1")
    typed = [
        cells.cast(_TIME) if name[1:] in times and name[0] == "#" else cells
        for name, cells in zip(columns, table.columns)
    ]
    pq.write_table(pa.table(typed, list(columns)), folder / f"{owner}.parquet")
    return {key: f"#{key}" for key in given} | {"attributes": [name for name, c in carried.items() if c.attribute]}


def write_meds(records: Records, root: Path, name: str) -> None:
    engine, own = records.engine, root / "metadata" / OWN
    own.mkdir(parents=True)
    (root / "data").mkdir()
    codes = engine.lookup(
        [(key, _code(term), term.kind) for term, key in records.terms.keys.items()],
        term="INT",
        code="STRING",
        kind="STRING",
    )
    marks = {"MEDS_BIRTH": ("subjects", "birth"), "MEDS_DEATH": ("subjects", "death")}
    marks |= {"EPISODE_START": ("episodes", "began"), "EPISODE_END": ("episodes", "ended")}
    parts = [
        f"SELECT e.subject, e.episode, e.known, e.happened, c.code, c.kind, e.amount, {NO_TEXT} AS body, e.place "
        f"FROM events e JOIN {codes} c ON c.term = e.term",
        f"SELECT subject, episode, known, happened, 'NOTE', 'note', {NO_NUMBER}, body, {NO_KEY} FROM notes",
        *(
            f"SELECT subject, {'episode' if table == 'episodes' else NO_KEY}, {column}, {NO_TIME}, '{code}', 'mark', "
            f"{NO_NUMBER}, {NO_TEXT}, {NO_KEY} FROM {table} WHERE {column} IS NOT NULL"
            for code, (table, column) in marks.items()
        ),
    ]
    for shard, first in enumerate(range(1, engine.value("SELECT COUNT(*) FROM subjects") + 1, _SHARD_SUBJECTS)):
        query = f"""
            SELECT e.subject, e.known, e.code, e.amount AS rounded, e.body, e.kind, s.subject_id, p.episode_id,
                   e.happened, e.amount, e.place
            FROM ({" UNION ALL ".join(parts)}) e JOIN subjects s ON s.subject = e.subject
            LEFT JOIN episodes p ON p.episode = e.episode
            WHERE e.subject >= {first} AND e.subject < {first + _SHARD_SUBJECTS}
            ORDER BY e.subject, e.known NULLS FIRST, e.code, e.amount, e.happened, p.episode_id"""
        with pq.ParquetWriter(root / "data" / f"{shard}.parquet", _DATA) as writer:
            for batch in engine.stream(query):
                writer.write_batch(batch.rename_columns(_DATA.names).cast(_DATA, safe=False))
    pq.write_table(
        pa.Table.from_pylist(_code_rows(records, [*marks, "NOTE"]), _CODES), root / "metadata" / "codes.parquet"
    )
    ids = engine.fetch(
        "SELECT CAST(subject AS BIGINT) AS subject_id, s.subject_id AS source_subject_id FROM subjects s ORDER BY 1"
    )
    pq.write_table(ids, root / "metadata" / "subject_ids.parquet")

    life = {column: column for column in ("birth", "death", "observed_from", "observed_to")}
    stay = {"id": "episode_id", "subject": "subject_id", "type": "visit", "died": "died"}
    layout = {
        "subjects": _people(records, own, "subjects", {"id": "subject_id"}, life),
        "episodes": _people(records, own, "episodes", stay, {"start": "began", "end": "ended"})
        if records.has_episodes
        else None,
        "kinds": sorted({term.kind for term in records.terms.keys} | ({"note"} if records.has_notes else set())),
        "numeric": sorted(records.terms.numeric),
        "dating": records.dating,
        "deaths_known_for": records.deaths_known_for,
    }
    (own / "layout.json").write_text(json.dumps(layout, indent=1), "utf-8")
    about = {"dataset_name": name, "etl_name": "phenoweave", "meds_version": "0.4.1"}
    about |= {"other_extension_columns": _DATA.names[5:]}
    (root / "metadata" / "dataset.json").write_text(json.dumps(about, indent=1), "utf-8")
