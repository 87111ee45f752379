"""A table of episodes that gains columns and loses rows, step by step, with every loss counted."""

from typing import NamedTuple

from phenoweave.engines import Engine
from phenoweave.engines.sql import select
from phenoweave.errors import PhenoweaveError


class Step(NamedTuple):
    """Why episodes left, and how many subjects and episodes remain."""

    reason: str
    subjects: int
    episodes: int


class Selection:
    """In the SQL given to it, the table is `c`. Its key is `episode_id`."""

    def __init__(self, engine: Engine, query: str, title: str) -> None:
        self.engine, self.name = engine, ""
        self.steps: list[Step] = []
        self._kept: list[str] = []
        self.replace(query, title, keep=False)

    def replace(self, query: str, reason: str | None = None, *, keep: bool = True) -> None:
        """A step without a join is cheaper to work out again than to keep."""
        self.name = self.engine.fresh("selection")
        self.engine.step(self.name, query, keep=keep)
        if keep:
            for name in self._kept:
                self.engine.drop(name)
            self._kept = [self.name]
        if reason:
            self._count(reason)

    def _count(self, reason: str) -> None:
        step = Step(reason, *self.engine.rows(f"SELECT COUNT(DISTINCT subject), COUNT(*) FROM {self.name}")[0])
        if not step.episodes:
            before = f"All {self.steps[-1].episodes:,} remaining episodes left here" if self.steps else "Nobody is"
            raise PhenoweaveError(
                f"The cohort is empty. {before}: {reason.lower()}. Loosen that rule, or check the data."
            )
        self.steps.append(step)

    def add(self, joins: str = "", **columns: str) -> None:
        self.replace(f"SELECT c.*, {select(columns)} FROM {self.name} c {joins}", keep=bool(joins))

    def summary(self, table: str, condition: str, **aggregates: str) -> str:
        """A join that gives `x`: aggregates over each episode's rows `e` of a table of its subject's."""
        matched = f"{self.name} c JOIN {table} e ON e.subject = c.subject WHERE {condition}"
        return (
            f"LEFT JOIN (SELECT c.episode_id, {select(aggregates)} FROM {matched} GROUP BY 1) x "
            "ON x.episode_id = c.episode_id"
        )

    def any(self, condition: str) -> bool:
        return bool(self.engine.rows(f"SELECT 1 FROM {self.name} c WHERE {condition} LIMIT 1"))

    def keep(self, condition: str, reason: str, joins: str = "") -> None:
        self.replace(f"SELECT c.* FROM {self.name} c {joins} WHERE {condition}", reason, keep=bool(joins))

    def drop(self, condition: str, reason: str) -> None:
        """Like `keep`, for a rule that the user did not write: it gets a line only if it applies to someone."""
        if self.any(condition):
            self.keep(f"NOT COALESCE({condition}, FALSE)", reason)

    def keep_ranked(self, within: str, order: str, most: str, reason: str, joins: str = "") -> None:
        ranked = (
            f"SELECT episode_id, ROW_NUMBER() OVER (PARTITION BY {within} ORDER BY {order}) AS place FROM {self.name} c"
        )
        self.keep(f"r.place <= {most}", reason, f"JOIN ({ranked}) r ON r.episode_id = c.episode_id {joins}")
