"""PostgreSQL tables, read as text in a read-only transaction. libpq takes the password from the environment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from phenoweave.errors import PhenoweaveError, suggest

_COLUMNS = """
    SELECT table_schema, table_name, column_name FROM information_schema.columns
    WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
    ORDER BY array_position(current_schemas(false), table_schema::name), table_schema, table_name, ordinal_position
"""


@contextmanager
def _connected(url: str) -> Iterator[Any]:
    try:
        import psycopg
    except ImportError:
        raise PhenoweaveError("Reading PostgreSQL needs psycopg. Install phenoweave's `postgres` extra.") from None
    try:
        with psycopg.connect(url, connect_timeout=15, client_encoding="utf8") as connection:
            connection.read_only = True
            connection.execute("SET DateStyle = ISO")
            yield connection
    except psycopg.Error as error:
        cause = str(error).strip().splitlines()[0]
        raise PhenoweaveError(f"{url}: {cause}. Check the URL, and that PGPASSWORD is set.") from None


def tables_at(url: str) -> dict[tuple[str, str], list[str]]:
    """The columns of each schema's tables and views, with the search path's schemas first."""
    found: dict[tuple[str, str], list[str]] = {}
    with _connected(url) as connection:
        for schema, table, column in connection.execute(_COLUMNS):
            found.setdefault((schema, table), []).append(column)
    return found


class DatabaseTable:
    skipped = 0

    def __init__(self, url: str, name: str) -> None:
        tables = tables_at(url)
        matching = [key for key in tables if name.lower() in (key[1].lower(), ".".join(key).lower())]
        if not matching:
            raise PhenoweaveError(f"{url} has no table '{name}'. {suggest(name, map('.'.join, tables))}")
        self.url, self._table, self.header = url, matching[0], tables[matching[0]]

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        from psycopg.sql import SQL, Identifier

        columns = SQL(", ").join(SQL("{}::text").format(Identifier(self.header[i])) for i in positions)
        with _connected(self.url) as connection, connection.cursor("phenoweave") as cursor:
            cursor.execute(SQL("SELECT {} FROM {}").format(columns, Identifier(*self._table)))
            while rows := cursor.fetchmany(50_000):
                yield [pa.array(column, pa.string()) for column in zip(*rows)]
