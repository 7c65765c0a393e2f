"""Sweeps, and the comparison of two experiments."""

from litestar import Response, get, post
from litestar.response import Redirect

from antumbra_services.common.web import AnyRequest
from antumbra_services.sink.app.paging import Paging
from antumbra_services.sink.app.regression import experiments, sweeps
from antumbra_services.sink.app.regression.comparing import compare_experiments
from antumbra_services.sink.app.regression.starting import SweepRequest, start_sweep
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.sweep_trends import sweep_trends
from antumbra_services.sink.pages.reading import Id, form_as, paging_of
from antumbra_services.sink.pages.rendering import go_to, render


@get("/sweeps")
async def sweep_list(request: AnyRequest, sink: Sink, project: str) -> Response[str]:
    page = await sweeps.list_sweeps(sink, project, paging_of(request))
    return render(request, project, "sweeps", page=page, trends=await sweep_trends(sink, project))


@get("/sweep")
async def sweep_page(request: AnyRequest, sink: Sink, project: str, sweep_id: Id) -> Response[str]:
    return render(request, project, "sweep", sweep=await sweeps.get_sweep(sink, project, sweep_id))


@post("/sweeps")
async def start(request: AnyRequest, sink: Sink, project: str) -> Redirect:
    sweep = await start_sweep(sink, project, await form_as(request, SweepRequest))
    return go_to(project, "sweep", id=sweep.id)


@get("/compare")
async def compare(
    request: AnyRequest, sink: Sink, project: str, baseline: str | None = None, candidate: str | None = None
) -> Response[str]:
    choices = (await experiments.list_experiments(sink, project, Paging(200))).items
    before = after = comparison = None
    if candidate:
        comparison = await compare_experiments(sink, project, baseline or None, candidate)
        after = await experiments.get_experiment(sink, project, candidate)
    if baseline and baseline != sweeps.PRODUCTION:
        before = next(
            iter((await experiments.list_experiments(sink, project, Paging(1), baseline)).items), None
        )
    choices += [chosen for chosen in (before, after) if chosen and chosen not in choices]
    return render(
        request, project, "compare", choices=choices, before=before, after=after, comparison=comparison
    )


ROUTES = [sweep_list, sweep_page, start, compare]
