"""The routes of the regression loop."""

from antumbra_services.sink.api.regression import datasets, experiments, sweeps

ROUTES = [*datasets.ROUTES, *experiments.ROUTES, *sweeps.ROUTES]
