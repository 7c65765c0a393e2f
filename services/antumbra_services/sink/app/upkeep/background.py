"""What runs for as long as the sink does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial

from antumbra.streams.periodic import every
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.upkeep.downloads import clear_scratch
from antumbra_services.sink.app.upkeep.retention import expire

_HOUR = 3600.0


@asynccontextmanager
async def running(sink: Sink) -> AsyncIterator[None]:
    clear_scratch(sink)
    days = sink.config.storage.retention_days
    # Every hour, or more often where the period is shorter than a day.
    async with every(max(_HOUR * min(days, 1), 0.2), partial(expire, sink, days)) if days else nullcontext():
        yield
