"""What runs for as long as the sink does."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antumbra_services.sink.app.sink import Sink


@asynccontextmanager
async def running(sink: Sink) -> AsyncIterator[None]:
    yield
