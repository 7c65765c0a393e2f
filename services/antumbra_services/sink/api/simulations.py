"""Routes for replays, simulations and candidates."""

from datetime import datetime
from typing import Literal

from litestar import get, post
from msgspec import Struct

from antumbra.model import Mode, Outcome, Simulation
from antumbra_services.sink.app import simulations
from antumbra_services.sink.app.paging import Page, Paging
from antumbra_services.sink.app.replays import ReplayRequest, request_replay
from antumbra_services.sink.app.report import Report, candidate_report
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.app.status import CandidateStatus, set_paused


class Replay(Struct):
    simulation_execution_id: str
    # All of them, where the request asked for repeats or a conversation.
    simulation_execution_ids: list[str]


@post("/replays", status_code=202, summary="Replay an operation with a candidate")
async def post_replay(sink: Sink, project: str, data: ReplayRequest) -> Replay:
    ids = [simulation.simulation_execution_id for simulation in await request_replay(sink, project, data)]
    return Replay(ids[0], ids)


@get("/simulations", summary="Simulations, newest first")
async def list_simulations(
    sink: Sink,
    project: str,
    paging: Paging,
    candidate: str | None = None,
    operation_id: str | None = None,
    outcome: Outcome | None = None,
    status: Literal["queued", "done"] | None = None,
    mode: Mode | None = None,
    sweep_id: str | None = None,
    tool: str | None = None,
    argument: str | None = None,
) -> Page[Simulation]:
    wanted = simulations.SimulationFilter(
        candidate=candidate,
        operation_id=operation_id,
        outcome=outcome,
        status=status,
        mode=mode,
        sweep_id=sweep_id,
        tool=tool,
        argument=argument,
    )
    return await simulations.list_simulations(sink, project, wanted, paging)


@get("/simulations/{simulation_id:str}", summary="One simulation")
async def get_simulation(sink: Sink, project: str, simulation_id: str) -> Simulation:
    return await simulations.get_simulation(sink, project, simulation_id)


@get("/candidates/{name:str}/report", summary="Production against a candidate")
async def get_report(sink: Sink, project: str, name: str, since: datetime | None = None) -> Report:
    return await candidate_report(sink, project, name, since)


@post("/candidates/{name:str}/pause", status_code=200, summary="Stop shadowing live traffic")
async def pause(sink: Sink, name: str) -> CandidateStatus:
    return await set_paused(sink, name, True)


@post("/candidates/{name:str}/resume", status_code=200, summary="Shadow live traffic again")
async def resume(sink: Sink, name: str) -> CandidateStatus:
    return await set_paused(sink, name, False)


ROUTES = [post_replay, list_simulations, get_simulation, get_report, pause, resume]
