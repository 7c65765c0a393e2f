"""The sink worker: commits each batch to DuckDB and only then acknowledges it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from antumbra.scorers import Scorers
from antumbra.streams import names
from antumbra.streams.dead_letters import Entry, bury
from antumbra.streams.messages import CandidateRun, ProductionRun, Scores, Unshadowed, encode
from antumbra.streams.periodic import together
from antumbra.values import digest
from antumbra_services.common import intake
from antumbra_services.common.context import Context, Service
from antumbra_services.sink import api, pages
from antumbra_services.sink.app.regression import background as regression
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.upkeep import background as upkeep
from antumbra_services.sink.store import records
from antumbra_services.sink.store.database import Database

_TOO_LATE = "these parts came more than `late_seconds` after the rest of their run was sealed"


@asynccontextmanager
async def serve(context: Context) -> AsyncIterator[Service]:
    scorers = Scorers(context.config)
    db = await asyncio.to_thread(Database, context.settings.data, context.config.storage)
    sink = Sink(context, db, scorers)

    async def on_production(messages: list[ProductionRun]) -> None:
        for fragment in await db.write(lambda session: records.store_production(session, messages)):
            entry = Entry(
                digest(fragment.run.trace_id, fragment.parts).encode(), {b"event": encode(fragment)}
            )
            await bury(context.bus, context.redactor, names.PRODUCTION_RUNS, "sink", entry, _TOO_LATE)

    async def on_candidates(messages: list[CandidateRun]) -> None:
        await db.write(lambda session: records.store_simulations(session, messages))

    async def on_scores(messages: list[Scores]) -> None:
        await db.write(lambda session: records.store_scores(session, (c for m in messages for c in m.cards)))

    async def on_unshadowed(messages: list[Unshadowed]) -> None:
        omissions = [omission for message in messages for omission in message.omissions]
        await db.write(lambda session: records.store_omissions(session, omissions))

    consumers: list[AbstractAsyncContextManager[object]] = [
        context.consumer(names.PRODUCTION_RUNS, "sink", ProductionRun, on_production, batch_size=500),
        context.consumer(names.CANDIDATE_RUNS, "sink", CandidateRun, on_candidates, batch_size=500),
        context.consumer(names.SCORES, "sink", Scores, on_scores, batch_size=100),
        context.consumer(names.UNSHADOWED, "sink", Unshadowed, on_unshadowed),
    ]
    try:
        async with together(consumers), regression.running(sink), upkeep.running(sink):
            yield Service(
                routes=[api.ROUTER, *pages.ROUTES, *intake.ROUTES],
                dependencies={"sink": sink},
                check_ready=lambda: db.read(lambda session: session.value("SELECT 1")),
            )
    finally:
        await asyncio.to_thread(db.close)
