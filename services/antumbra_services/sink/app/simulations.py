"""Finding stored simulations."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from antumbra.errors import NotFound
from antumbra.model import Mode, Outcome, Simulation
from antumbra_services.sink.app.paging import Page, Paging, Where, page_of
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.records import run_key

decode_simulation = msgspec.json.Decoder(Simulation).decode


@dataclass(frozen=True, kw_only=True)
class SimulationFilter:
    candidate: str | None = None
    operation_id: str | None = None
    outcome: Outcome | None = None
    status: Literal["queued", "done"] | None = None
    mode: Mode | None = None
    sweep_id: str | None = None
    since: datetime | None = None
    # A write that differs, narrowed by `change` and `argument`.
    tool: str | None = None
    change: Literal["changed", "extra", "missing"] | None = None
    argument: str | None = None
    missed: str | None = None


async def list_simulations(
    sink: Sink, project: str, wanted: SimulationFilter, paging: Paging
) -> Page[Simulation]:
    where = (
        Where(project)
        .add("candidate = ?", wanted.candidate)
        .add("operation_id = ?", wanted.operation_id)
        .add("outcome = ?", wanted.outcome)
        .add("status = ?", wanted.status)
        .add("mode = ?", wanted.mode)
        .add("sweep_id = ?", wanted.sweep_id)
        .add("requested_at >= ?", wanted.since)
        .add("list_contains(missed, ?)", wanted.missed)
    )
    narrowing = {
        "c.name = ?": wanted.tool,
        "c.change = ?": wanted.change,
        "list_contains(c.arguments, ?)": wanted.argument,
    }
    if given := {condition: value for condition, value in narrowing.items() if value is not None}:
        test = " AND ".join(["c.change <> 'same'", *given])
        where.add(f"len(list_filter(changes, lambda c: {test})) > 0", *given.values())
    page = await sink.db.read(
        lambda s: page_of(s, "simulation_records", "body", where, "requested_at", paging)
    )
    return Page([decode_simulation(row["body"]) for row in page.items], page.total, page.next_cursor)


async def get_simulation(sink: Sink, project: str, simulation_id: str) -> Simulation:
    key = run_key(project, simulation_id)
    body = await sink.db.read(
        lambda s: s.value("SELECT body FROM simulation_records WHERE key = ?::UUID", [key])
    )
    if body is None:
        raise NotFound(f"no simulation has the id {simulation_id!r} in project {project!r}")
    return decode_simulation(body)
