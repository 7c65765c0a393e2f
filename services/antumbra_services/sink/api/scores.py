"""Routes for scorers and their scores."""

from litestar import get
from msgspec import Struct

from antumbra.model import Score, Skipped
from antumbra.scorers import BUILT_IN
from antumbra_services.sink.app import scores
from antumbra_services.sink.app.paging import Page, Paging
from antumbra_services.sink.app.sink import Sink


class ScorerInfo(Struct):
    id: str
    description: str
    needs_config: bool


@get("/scorers", summary="The built-in scorers")
async def list_scorers() -> list[ScorerInfo]:
    return [ScorerInfo(scorer.id, scorer.description, scorer.needs_config) for scorer in BUILT_IN.values()]


@get("/scores", summary="Stored scores, or with `skipped=true` the skips")
async def list_scores(
    sink: Sink,
    project: str,
    paging: Paging,
    trace_id: str | None = None,
    scorer_id: str | None = None,
    experiment_id: str | None = None,
    skipped: bool = False,
) -> Page[Score | Skipped]:
    return await scores.list_scores(
        sink,
        project,
        paging,
        trace_id=trace_id,
        scorer_id=scorer_id,
        experiment_id=experiment_id,
        skipped=skipped,
    )


ROUTES = [list_scorers, list_scores]
