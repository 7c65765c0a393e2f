"""The replay worker: runs the jobs that the API and sweeps queue."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antumbra_services.common.context import Context, Service
from antumbra_services.common.jobs import JobRunner


@asynccontextmanager
async def serve(context: Context) -> AsyncIterator[Service]:
    runner = JobRunner(context, "replay")
    async with runner.serving(["replay", "sweep"], runner.run) as service:
        yield service
