"""Runs a user's SQL. The guards stop accidents, and are no sandbox."""

import threading

import duckdb
from msgspec import Struct

from antumbra.errors import InvalidInput
from antumbra.values import Json, parse_json
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session

MAX_ROWS = 100_000


class QueryResult(Struct):
    columns: list[str]
    rows: list[list[Json]]
    truncated: bool


async def run_query(sink: Sink, sql: str, limit: int) -> QueryResult:
    seconds = sink.context.settings.request_timeout_seconds

    def run(session: Session) -> QueryResult:
        timer = threading.Timer(seconds, session.connection.interrupt)
        timer.start()
        try:
            return _select(session.connection, sql, limit)
        except duckdb.InterruptException:
            raise InvalidInput(f"the query ran past --request-timeout-seconds ({seconds:g})") from None
        except duckdb.Error as error:
            raise InvalidInput(str(error)) from None
        finally:
            timer.cancel()

    return await sink.db.read(run)


def _select(connection: duckdb.DuckDBPyConnection, sql: str, limit: int) -> QueryResult:
    statements = connection.extract_statements(sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise InvalidInput("a query must be exactly one SELECT statement")
    relation = connection.sql(sql)
    # DuckDB writes each of its types as JSON, including those that Python has no value for.
    cells = ", ".join(f"to_json(#{place})" for place in range(1, len(relation.columns) + 1))
    found = relation.limit(limit + 1).project(cells).fetchall()
    rows = [[None if cell is None else parse_json(cell) for cell in row] for row in found[:limit]]
    return QueryResult(relation.columns, rows, len(found) > limit)
