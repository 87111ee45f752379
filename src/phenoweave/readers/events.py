"""One table of events to rows of `events` or `notes`: linked, timed, counted once, and every row accounted for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from phenoweave.clock import ALWAYS
from phenoweave.engines.sql import NO_KEY, NO_NUMBER, NO_TEXT, NO_TIME, case, day_start, earliest, literal, select
from phenoweave.errors import PhenoweaveError
from phenoweave.notes import MAX_NOTE
from phenoweave.readers.people import time_in
from phenoweave.readers.plan import Mapped, filters, first_reason, open_mapped, tally
from phenoweave.readers.records import NEGATED, Records, Term
from phenoweave.readers.terms import Spelled, resolve
from phenoweave.spec import Events
from phenoweave.tables import Clock
from phenoweave.tables.table import Number

_UNLINKED = ("its subject is not in the data", "its episode is not in the data", "no id")


class EventTable:
    def __init__(self, mapped: Mapped[Events], records: Records, clock: Clock) -> None:
        self.mapped, self.spec, self.records, self.engine = mapped, mapped.spec, records, records.engine
        spec = self.spec
        self._system = None if spec.system is None or isinstance(spec.system, str) else spec.system.column
        named = [spec.subject, spec.episode, spec.time, spec.known, self._system, *spec.code, *spec.values]
        named += [spec.name, spec.rank, spec.value, spec.unit, spec.negated, spec.text, mapped.aliases]
        self.table = open_mapped(mapped, named, records, clock)
        self._subject, self._episode = self.table.id(spec.subject), self.table.id(spec.episode)

    @property
    def ids(self) -> str:
        return f"SELECT DISTINCT {self._subject} AS subject_id, {self._episode} AS episode_id FROM {self.table.name} t"

    def _cells(self) -> list[tuple[dict[str, str], Number, str]]:
        """For each column that gives events: its spelling, its number and its place in the order of codes."""
        spec, table = self.spec, self.table
        shared = {"system": self._system, "name": spec.name, "unit": spec.unit, "aliases": self.mapped.aliases}
        spelling = {field: table.raw(column) for field, column in shared.items() if table.has(column)}
        found = []
        for place, column in enumerate(spec.code or spec.values, 1):
            number = table.number(column if spec.values else spec.value)
            cells = {"code": literal(column) if spec.values else table.raw(column)} | spelling
            if spec.negated:
                cells["level"] = f"CASE WHEN {table.yes(spec.negated)} THEN '{NEGATED}' END"
            elif number.level != Number().level:
                cells["level"] = number.level
            if spec.values:
                cells["code"] = f"CASE WHEN {table.text(column)} IS NOT NULL THEN {cells['code']} END"
            given = f"TRY_CAST(FLOOR(TRY_CAST({table.text(spec.rank)} AS DOUBLE)) AS INT)"
            found.append((cells, number, given if spec.rank else str(place) if len(spec.code) > 1 else NO_KEY))
        return found

    def _spread(self, common: dict[str, str]) -> tuple[str, list[str]]:
        """A query with a row for each cell that holds an event, and the fields that spell its term."""
        if self.spec.text:
            body = f"CASE WHEN {self.table.text(self.spec.text)} IS NOT NULL THEN {self.table.raw(self.spec.text)} END"
            return f"SELECT {select(common)}, {body} AS body FROM {self.table.source}", []
        cells = self._cells()
        fields = list(dict.fromkeys(field for spelling, _, _ in cells for field in spelling))
        queries = []
        for spelling, number, place in cells:
            own = {f"k_{field}": spelling.get(field, NO_TEXT) for field in fields}
            own |= {"amount": number.value, "infinite": number.infinite, "place": place}
            filled = f" WHERE {spelling['code']} <> ''" if len(cells) > 1 else ""
            queries.append(f"SELECT {select(common | own)} FROM {self.table.source}{filled}")
        return " UNION ALL ".join(queries), fields

    def _term_join(self, fields: list[str], only: Callable[[Term], bool] | None) -> str:
        keys = ", ".join(f"k_{field}" for field in fields)
        uses: Counter[Spelled] = Counter()
        for *cells, rows_with in self.engine.rows(
            f"SELECT {keys}, COUNT(*) FROM cells WHERE reason IS NULL GROUP BY {keys}"
        ):
            uses[Spelled(**{field: cell or "" for field, cell in zip(fields, cells)})] += rows_with
        rows = [
            (*(getattr(spelling, field) for field in fields), self.records.terms.key(term), int(i > 0))
            for spelling, described in resolve(sorted(uses), self.mapped)
            for i, term in enumerate([self.records.terms.learn(one, uses[spelling]) for one in described])
            if only is None or only(term)
        ]
        name = self.engine.lookup(rows, **{f"k_{field}": "STRING" for field in fields}, term="INT", further="INT")
        matches = " AND ".join(
            f"l.k_{field} = " + ("r.k_code" if field == "code" else f"COALESCE(r.k_{field}, '')") for field in fields
        )
        return f"{'JOIN' if only else 'LEFT JOIN'} {name} l ON {matches}"

    def _links(self) -> tuple[str, str]:
        """The joins to `subjects` and `episodes`, and SQL for the subject."""
        if not self.spec.subject:
            return "LEFT JOIN episodes p ON p.episode_id = r.episode_id", "p.subject"
        joins = "LEFT JOIN subjects s ON s.subject_id = r.subject_id"
        if not self.spec.episode:
            return joins, "s.subject"
        agrees = "(r.subject_id IS NULL OR p.subject_id = r.subject_id)"
        return (
            f"{joins} LEFT JOIN episodes p ON p.episode_id = r.episode_id AND {agrees}",
            "COALESCE(s.subject, p.subject)",
        )

    def _linked(self, whole_records: bool) -> tuple[str, dict[str, str], dict[str, str]]:
        """The joins that place a cell, the columns that they give, and the reasons why they may not."""
        spec, (joins, subject) = self.spec, self._links()
        episode, ended = ("p.episode", "p.ended") if spec.episode else (NO_KEY, NO_TIME)
        dated, latest = "COALESCE(r.happened, r.known)", "GREATEST(r.happened, r.known)"
        at_discharge = f"(r.billed OR {dated} IS NULL) AND {episode} IS NOT NULL"
        known = [(f"NOT ({at_discharge})", latest), (f"{ended} IS NOT NULL", f"GREATEST({ended}, {earliest(latest)})")]
        columns = {
            "subject": subject,
            "episode": episode,
            "happened": f"CASE WHEN {at_discharge} THEN {ended} ELSE {dated} END",
            "known": case(known),
            "on_day": f"CASE WHEN NOT ({at_discharge}) THEN r.on_day END",
        }
        reasons = {
            "no id": "r.subject_id IS NULL AND r.episode_id IS NULL",
            _UNLINKED[0 if spec.subject else 1]: f"{subject} IS NULL",
        }
        if (spec.time or spec.episode) and not (whole_records or self.mapped.exact):
            reasons["no date, and no episode to date it by"] = f"{dated} IS NULL AND {episode} IS NULL"
        return joins, columns, reasons

    def read(self, whole_records: bool, only: Callable[[Term], bool] | None) -> str:
        """Returns a query for the table's events. `whole_records` says that each subject is one episode."""
        spec, table, engine = self.spec, self.table, self.engine
        time, known = (time_in(table, self.mapped, column) for column in (spec.time, spec.known))
        filtered, billed = filters(self.mapped, table), "TRUE" if spec.billing else table.sql(self.mapped.billing)
        happened = f"COALESCE({time.last}, {ALWAYS})" if self.mapped.static else time.last
        common = {"subject_id": self._subject, "episode_id": self._episode, "happened": happened, "known": known.last}
        query, fields = self._spread(
            common | {"on_day": time.day or NO_TIME, "reason": first_reason(filtered), "billed": billed}
        )
        engine.step("cells", query, keep=False)

        joins, columns, reasons = self._linked(whole_records)
        if spec.text:
            reasons["no text"], columns["body"] = "r.body IS NULL", "r.body"
        else:
            joins += " " + self._term_join(fields, only)
            reasons |= {self.mapped.uncoded: "l.term IS NULL", "an infinite value": "r.infinite"}
            columns |= {"term": "l.term", "amount": "r.amount"}
        # Only the columns that this table can fill are stored.
        fills = {"episode": spec.episode, "on_day": time.day, "amount": spec.value or spec.values}
        fills["known"] = spec.known or (spec.time if billed != "FALSE" else None)
        stored = {name: sql for name, sql in columns.items() if fills.get(name, True)}
        stored["reason"] = f"COALESCE(r.reason, {len(filtered)} + {first_reason(reasons)})"
        name, ranked = engine.fresh("events"), bool(spec.rank or len(spec.code) > 1)
        copies = f"CAST({'COUNT(*)' if spec.text else 'SUM(1 - COALESCE(l.further, 0))'} AS INT)"
        engine.step(
            name,
            f"SELECT {select(stored)}, {copies} AS copies{', MIN(r.place) AS place' * ranked} "
            f"FROM cells r {joins} GROUP BY {', '.join(str(i + 1) for i in range(len(stored)))}",
        )
        if only is None or spec.text:
            self._account(name, [*filtered, *reasons])
        if "amount" in stored:
            valued = {row[0] for row in engine.rows(f"SELECT DISTINCT term FROM {name} WHERE amount IS NOT NULL")}
            self.records.terms.numeric |= {term.kind for term, key in self.records.terms.keys.items() if key in valued}
        unstored = {"episode": NO_KEY, "known": "happened", "amount": NO_NUMBER}
        result = {column: column if column in stored else unstored.get(column, column) for column in columns}
        result["on_day"] = f"COALESCE({'on_day, ' * bool(time.day)}{day_start('happened')})"
        if not spec.text:
            result["place"] = "place" if ranked else NO_KEY
        return f"SELECT {select(result)} FROM {name} WHERE reason IS NULL"

    def _account(self, name: str, reasons: list[str]) -> None:
        spec, engine = self.spec, self.engine
        counts = engine.rows(f"SELECT reason, SUM(LEAST(copies, 1)), SUM(copies) FROM {name} GROUP BY 1")
        found = replace(tally(self.table, reasons, counts), title=f"{self.table.title} ({spec.kind})")
        self.records.tallies.append(found)
        unlinked = sum(found.left_out[reason] for reason in _UNLINKED)
        if not found.used and unlinked and not self.mapped.spare:
            example = engine.value(f"SELECT MIN(COALESCE(subject_id, episode_id)) FROM ({self.ids}) i")
            owner = "subject" if spec.subject else "episode"
            listed = engine.value(f"SELECT MIN({owner}_id) FROM {owner}s")
            raise PhenoweaveError(
                f"No id in {self.table.title} (such as '{example}') is among the {owner}s (such as '{listed}'). "
                f"Check its `{owner}` column, and that ids are spelled alike."
            )
        if not (found.used or self.mapped.spare):
            raise PhenoweaveError(
                f"{self.table.title} has no rows to use. Check the export, or take it out of the study."
            )
        if spec.text and (engine.value(f"SELECT MAX(LENGTH(body)) FROM {name}") or 0) > MAX_NOTE:
            raise PhenoweaveError(f"{self.table.title} has a note of over {MAX_NOTE:,} characters. Split it.")
