"""Lists, newest first, with a cursor that stays right while rows are added."""

from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import UUID

from msgspec import Struct

from antumbra.errors import InvalidInput
from antumbra_services.sink.store.database import Row, Session, among, as_json

T = TypeVar("T")

MAX_LIMIT = 1000


class Page(Struct, Generic[T]):
    items: list[T]
    total: int
    next_cursor: str | None


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    cursor: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= MAX_LIMIT:
            raise InvalidInput(f"limit must be from 1 to {MAX_LIMIT}")


class Where:
    """Conditions, each with its bound values. Users' text never becomes SQL."""

    def __init__(self, project: str) -> None:
        self._conditions = ["project = ?"]
        self.values: list[object] = [project]

    def add(self, condition: str, *values: object) -> "Where":
        """Left out if a value is None."""
        if None not in values:
            self._conditions.append(f"({condition})")
            self.values += values
        return self

    def __str__(self) -> str:
        return " AND ".join(self._conditions)


def page_of(session: Session, table: str, columns: str, where: Where, time: str, paging: Paging) -> Page[Row]:
    """The table has a `key` column, and `time` is the column that orders it."""
    total = session.value(f"SELECT count(*) FROM {table} WHERE {where}", where.values)
    after, values = "", where.values
    if paging.cursor:
        after = f"AND (epoch_us({time}), key) < (?::BIGINT, ?::UUID)"
        values = [*values, *_read_cursor(paging.cursor)]
    # The order is settled on narrow columns first, so that wide ones are read for this page alone.
    places = session.execute(
        f"SELECT epoch_us({time}), key, rowid FROM {table} WHERE {where} {after} "
        f"ORDER BY {time} DESC, key DESC LIMIT {paging.limit + 1}",
        values,
    )
    shown = places[: paging.limit]
    rows = session.rows(
        f"SELECT {columns} FROM {table} WHERE rowid IN {among(kind='BIGINT')} ORDER BY {time} DESC, key DESC",
        [as_json([place[2] for place in shown])],
    )
    return Page(rows, total, f"{shown[-1][0]}_{shown[-1][1].hex}" if len(places) > len(shown) else None)


def _read_cursor(cursor: str) -> tuple[int, UUID]:
    try:
        microseconds, key = cursor.split("_")
        return int(microseconds[:18]), UUID(key)
    except ValueError:
        raise InvalidInput("cursor must be the next_cursor of an earlier page") from None
