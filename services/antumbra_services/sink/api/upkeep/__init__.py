"""The routes that keep an installation healthy."""

from antumbra_services.sink.api.upkeep import data, dead_letters

ROUTES = [*data.ROUTES, *dead_letters.ROUTES]
