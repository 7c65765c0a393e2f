"""Takes runs out of the database, with what was derived from them."""

from collections.abc import Collection
from uuid import UUID

from msgspec import Struct

from antumbra_services.sink.store.database import Session, among, as_json


class Removed(Struct):
    """Runs are production's and the candidates' together."""

    runs: int
    simulations: int
    scores: int


def remove_runs(session: Session, keys: Collection[str], *, spare_experiments: bool = False) -> Removed:
    """A candidate's run and its simulation have one key, and go together."""

    def remove(table: str, column: str, more: str = "") -> int:
        return int(session.value(f"DELETE FROM {table} WHERE {column} IN {among()} {more}", [listed]))

    listed = as_json(list(keys))
    remove("omission_records", "source_key")
    return Removed(
        runs=remove("run_records", "key"),
        simulations=remove("simulation_records", "key"),
        scores=remove("score_records", "run_key", "AND experiment_id IS NULL" if spare_experiments else ""),
    )


def keys_from(session: Session, sql: str, parameters: list[object]) -> list[str]:
    return [UUID(str(key)).hex for (key,) in session.execute(sql, parameters)]
