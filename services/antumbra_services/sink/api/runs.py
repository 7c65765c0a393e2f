"""Routes for runs, which the API calls traces."""

from datetime import datetime

from litestar import get
from msgspec.structs import asdict

from antumbra.model import Run
from antumbra.values import Json
from antumbra_services.sink.app import runs
from antumbra_services.sink.app.paging import Page, Paging
from antumbra_services.sink.app.sink import Sink


@get("/traces", summary="Production runs, newest first")
async def list_traces(
    sink: Sink,
    project: str,
    paging: Paging,
    operation_id: str | None = None,
    conversation_id: str | None = None,
    text: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    has_error: bool | None = None,
    failed_scorer: str | None = None,
) -> Page[dict[str, Json]]:
    wanted = runs.RunFilter(
        operation_id=operation_id,
        conversation_id=conversation_id,
        text=text,
        since=since,
        until=until,
        has_error=has_error,
        failed_scorer=failed_scorer,
    )
    page = await runs.list_runs(sink, project, wanted, paging)
    return Page([_summary(run) for run in page.items], page.total, page.next_cursor)


@get("/traces/{trace_id:path}", summary="One run, production's or a candidate's, with its spans")
async def get_trace(sink: Sink, project: str, trace_id: str) -> dict[str, Json]:
    run = await runs.get_run(sink, project, trace_id.removeprefix("/"))
    return _summary(run) | {"tools": run.tools, "spans": [asdict(span) for span in run.spans]}


def _summary(run: Run) -> dict[str, Json]:
    """Stored runs leave out what is unknown; the API says null."""
    fields = asdict(run) | {"replayable": run.replayable, "tool_calls": len(run.tool_spans)}
    return {name: value for name, value in fields.items() if name not in ("spans", "tools")}


ROUTES = [list_traces, get_trace]
