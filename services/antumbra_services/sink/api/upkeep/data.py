"""Routes that take data out: exports, backups and deletion."""

from typing import Annotated

from litestar import delete, get
from litestar.params import Parameter
from litestar.response import Stream

from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.upkeep.backups import back_up
from antumbra_services.sink.app.upkeep.deletion import Deleted, delete_operation
from antumbra_services.sink.app.upkeep.downloads import Download
from antumbra_services.sink.app.upkeep.exports import Format, export

_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@get("/export", summary="A view of one project, or one SELECT across all, as Parquet or CSV")
async def get_export(
    sink: Sink,
    project: str,
    view: str | None = None,
    sql: str | None = None,
    form: Annotated[Format, Parameter(query="format")] = "parquet",
) -> Stream:
    return _stream(await export(sink, project, view, sql, form), _MEDIA_TYPES[form])


@get("/backup", summary="Everything that is stored, as one DuckDB file")
async def get_backup(sink: Sink) -> Stream:
    return _stream(await back_up(sink), "application/octet-stream")


@delete("/traces/{trace_id:path}", status_code=200, summary="Delete an operation everywhere, for good")
async def delete_trace(sink: Sink, project: str, trace_id: str) -> Deleted:
    return await delete_operation(sink, project, trace_id.removeprefix("/"))


def _stream(download: Download, media_type: str) -> Stream:
    # The length lets a client tell a file that was cut short from a whole one.
    headers = {
        "Content-Length": str(download.size),
        "Content-Disposition": f'attachment; filename="{download.name}"',
    }
    return Stream(download.blocks(), media_type=media_type, headers=headers)


ROUTES = [get_export, get_backup, delete_trace]
