"""What runs for as long as the sink does: schedules, sweeps and their webhooks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from antumbra.streams.periodic import every
from antumbra_services.sink.app.regression.relay import run_sweep
from antumbra_services.sink.app.regression.schedules import Scheduler
from antumbra_services.sink.app.regression.sweeps import decode_sweep
from antumbra_services.sink.app.regression.webhooks import send_owed
from antumbra_services.sink.app.sink import Sink

_EVERY_SECONDS = 0.25
# More wait their turn, so that sweeps which pile up do not fill Redis.
_MOST_AT_ONCE = 8


@asynccontextmanager
async def running(sink: Sink) -> AsyncIterator[None]:
    relays: dict[str, asyncio.Task[None]] = {}

    async def keep_relaying() -> None:
        """The database says what is running, so a new sweep and one from before a restart are alike."""
        for sweep_id in [sweep_id for sweep_id, task in relays.items() if task.done()]:
            await relays.pop(sweep_id)
        query = (
            "SELECT id, body, relayed FROM sweep_records WHERE status = 'running' ORDER BY created_at LIMIT ?"
        )
        rows = await sink.db.read(lambda session: session.execute(query, [_MOST_AT_ONCE]))
        for sweep_id in relays.keys() - {row[0] for row in rows}:
            relays.pop(sweep_id).cancel()
        for sweep_id, body, relayed in rows:
            if sweep_id not in relays:
                relays[sweep_id] = asyncio.create_task(run_sweep(sink, decode_sweep(body), relayed))

    async def stop_relays() -> None:
        for task in relays.values():
            task.cancel()
        await asyncio.gather(*relays.values(), return_exceptions=True)

    async with AsyncExitStack() as stack:
        stack.push_async_callback(stop_relays)
        await stack.enter_async_context(every(_EVERY_SECONDS, keep_relaying))
        if sink.config.sweeps:
            await stack.enter_async_context(every(_EVERY_SECONDS, Scheduler(sink).fire_due))
            await stack.enter_async_context(every(2 * _EVERY_SECONDS, partial(send_owed, sink)))
        yield
