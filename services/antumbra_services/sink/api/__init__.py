"""The HTTP API: thin routes over the application layer."""

from litestar import Router
from litestar.di import Provide

from antumbra_services.sink.api import pipeline, regression, runs, scores, simulations, upkeep
from antumbra_services.sink.api.parameters import provide_paging

ROUTER = Router(
    "/v1/api",
    route_handlers=[
        route for part in (runs, simulations, scores, pipeline, regression, upkeep) for route in part.ROUTES
    ],
    dependencies={"paging": Provide(provide_paging, sync_to_thread=False)},
)
