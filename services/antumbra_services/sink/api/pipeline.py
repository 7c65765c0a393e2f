"""Routes for status, SQL and imports."""

from typing import Annotated

from litestar import get, post
from msgspec import Meta, Struct

from antumbra.traces import RawSpan
from antumbra_services.common.intake import accept_spans
from antumbra_services.sink.app import imports
from antumbra_services.sink.app.query import MAX_ROWS, QueryResult, run_query
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.status import Status, status


class Query(Struct):
    sql: str
    limit: Annotated[int, Meta(ge=1, le=MAX_ROWS)] = 10_000


@get("/status", summary="What is stored, and how far behind each worker is")
async def get_status(sink: Sink, project: str) -> Status:
    return await status(sink, project)


@post("/query", status_code=200, summary="Run one SELECT, across all projects")
async def post_query(sink: Sink, data: Query) -> QueryResult:
    return await run_query(sink, data.sql, data.limit)


@post("/imports/spans", status_code=202, summary="Send spans that were read from an export")
async def post_spans(
    sink: Sink, project: str, data: list[RawSpan], shadow: bool = False
) -> dict[str, list[str]]:
    return {"rejected": await accept_spans(sink.context, project, data, shadow=shadow)}


@post("/imports/settle", status_code=200, summary="Wait until what was accepted so far can be queried")
async def post_settle(sink: Sink, project: str, data: imports.SettleRequest) -> imports.Settling:
    return await imports.settle(sink, project, data)


@post("/imports/summary", status_code=200, summary="What is stored of these runs")
async def post_summary(sink: Sink, project: str, data: imports.SummaryRequest) -> imports.ImportSummary:
    return await imports.summarise(sink, project, data)


ROUTES = [get_status, post_query, post_spans, post_settle, post_summary]
