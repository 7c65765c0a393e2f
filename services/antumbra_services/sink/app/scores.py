"""Reading stored scores and skips."""

import msgspec

from antumbra.model import Score, Skipped
from antumbra_services.sink.app.paging import Page, Paging, Where, page_of
from antumbra_services.sink.app.regression.experiments import get_experiment
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Row, among, as_json
from antumbra_services.sink.store.records import run_key

SCORE_COLUMNS = (
    "trace_id, scorer_id, scorer_version, config, revision, experiment_id, case_id, repeat, value, reason"
)


async def list_scores(
    sink: Sink,
    project: str,
    paging: Paging,
    *,
    trace_id: str | None = None,
    scorer_id: str | None = None,
    experiment_id: str | None = None,
    skipped: bool | None = False,
) -> Page[Score | Skipped]:
    """`skipped` chooses skips or scores; None lists both. An experiment goes by its id or name."""
    if experiment_id is not None:
        experiment_id = (await get_experiment(sink, project, experiment_id)).id
    where = (
        Where(project)
        .add("(value IS NULL) = ?", skipped)
        .add("run_key = ?::UUID", None if trace_id is None else run_key(project, trace_id))
        .add("scorer_id = ?", scorer_id)
        .add("experiment_id = ?", experiment_id)
    )
    page = await sink.db.read(
        lambda s: page_of(s, "score_records", SCORE_COLUMNS, where, "stored_at", paging)
    )
    return Page([assessment_of(row) for row in page.items], page.total, page.next_cursor)


async def scores_of(sink: Sink, project: str, *trace_ids: str) -> list[list[Score | Skipped | None]]:
    """A row for each scorer, with what it said of each of these runs."""
    keys = [run_key(project, trace_id) for trace_id in trace_ids]
    sql = (
        f"SELECT {SCORE_COLUMNS} FROM score_records WHERE run_key IN {among()} ORDER BY scorer_id, stored_at"
    )
    table: dict[tuple[str, ...], list[Score | Skipped | None]] = {}
    for row in await sink.db.read(lambda session: session.rows(sql, [as_json(keys)])):
        cells = table.setdefault((row["scorer_id"], row["scorer_version"], row["config"]), [None] * len(keys))
        cells[trace_ids.index(row["trace_id"])] = assessment_of(row)
    return list(table.values())


def assessment_of(row: Row) -> Score | Skipped:
    fields = row | {"config": msgspec.json.decode(row["config"])}
    value = fields.pop("value")
    return Skipped(**fields) if value is None else Score(**fields, value=value)
