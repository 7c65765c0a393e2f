"""Routes that score runs, and that compare the experiments which the scores belong to."""

from litestar import get, post
from msgspec import Struct

from antumbra.gate import DEFAULT_MIN_COVERAGE, Decision, Rule
from antumbra.statistics import Comparison
from antumbra.values import Json
from antumbra_services.sink.app.paging import Page, Paging
from antumbra_services.sink.app.regression import comparing, experiments, passes, posting
from antumbra_services.sink.app.regression.experiments import Experiment
from antumbra_services.sink.app.regression.score_keeping import Scored
from antumbra_services.sink.app.sink import Sink


class NewExperiment(Struct):
    name: str
    metadata: dict[str, Json] | None = None


@post("/score", status_code=200, summary="Score stored runs")
async def post_score(sink: Sink, project: str, data: passes.PassRequest | None = None) -> Scored:
    return await passes.score_runs(sink, project, data or passes.PassRequest())


@post("/scores", summary="Store scores that were computed elsewhere")
async def post_scores(sink: Sink, project: str, data: list[posting.PostedScore]) -> Scored:
    return await posting.post_scores(sink, project, data)


@post("/experiments", summary="Create an experiment")
async def post_experiment(sink: Sink, project: str, data: NewExperiment) -> Experiment:
    return await experiments.create_experiment(sink, project, data.name, data.metadata or {})


@get("/experiments", summary="Experiments, newest first")
async def list_experiments(
    sink: Sink, project: str, paging: Paging, name: str | None = None
) -> Page[Experiment]:
    return await experiments.list_experiments(sink, project, paging, name)


@get("/experiments/compare", summary="Two experiments, one row for each scorer")
async def get_comparison(sink: Sink, project: str, baseline: str, candidate: str) -> Comparison:
    return await comparing.compare_experiments(sink, project, baseline, candidate)


@get("/experiments/{experiment:str}", summary="One experiment, by id or name")
async def get_experiment(sink: Sink, project: str, experiment: str) -> Experiment:
    return await experiments.get_experiment(sink, project, experiment)


@get("/gate", summary="Whether a candidate's experiment may ship")
async def get_gate(
    sink: Sink,
    project: str,
    candidate: str,
    baseline: str | None = None,
    rule: Rule = "regressed",
    min_coverage: float = DEFAULT_MIN_COVERAGE,
) -> Decision:
    return await comparing.gate_experiments(
        sink, project, baseline, candidate, rule=rule, min_coverage=min_coverage
    )


ROUTES = [
    post_score,
    post_scores,
    post_experiment,
    list_experiments,
    get_comparison,
    get_experiment,
    get_gate,
]
