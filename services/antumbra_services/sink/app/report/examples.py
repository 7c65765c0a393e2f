"""A few simulations that show what a report found."""

from datetime import datetime
from functools import partial

from antumbra.model import Simulation
from antumbra_services.sink.app.paging import Paging
from antumbra_services.sink.app.report.shape import Report
from antumbra_services.sink.app.simulations import SimulationFilter, list_simulations
from antumbra_services.sink.app.sink import Sink

_MOST = 12


async def examples_of(sink: Sink, project: str, report: Report, since: datetime | None) -> list[Simulation]:
    """The newest of each finding, then a failure and a miss."""
    counted = partial(SimulationFilter, candidate=report.candidate, since=since, reported=True)
    filters = [
        counted(outcome="changed", tool=tool.name, change=finding.change, argument=finding.argument)
        for tool in report.writes
        for finding in tool.findings
    ][: _MOST - 2]
    filters += [counted(outcome=o) for o in ("failed", "inconclusive") if report.outcomes[o]]
    pages = [await list_simulations(sink, project, wanted, Paging(1)) for wanted in filters]
    return list({s.simulation_execution_id: s for page in pages for s in page.items}.values())
