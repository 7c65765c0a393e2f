"""Routes for dead letters."""

from litestar import get, post

from antumbra_services.sink.app.paging import Page, Paging
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.upkeep import dead_letters
from antumbra_services.sink.app.upkeep.dead_letters import Handled, Letter, Selection


@get("/dead-letters", summary="Entries that could not be processed, newest first, across all projects")
async def list_dead_letters(sink: Sink, paging: Paging) -> Page[Letter]:
    return await dead_letters.list_letters(sink, paging)


@get("/dead-letters/{letter_id:str}", summary="One dead letter, with its fields in full")
async def get_dead_letter(sink: Sink, letter_id: str) -> Letter:
    return await dead_letters.get_letter(sink, letter_id)


@post("/dead-letters/requeue", status_code=200, summary="Give dead letters back to the worker that failed")
async def requeue_dead_letters(sink: Sink, data: Selection) -> Handled:
    return await dead_letters.requeue(sink, data)


@post("/dead-letters/drop", status_code=200, summary="Delete dead letters")
async def drop_dead_letters(sink: Sink, data: Selection) -> Handled:
    return await dead_letters.drop(sink, data)


ROUTES = [list_dead_letters, get_dead_letter, requeue_dead_letters, drop_dead_letters]
