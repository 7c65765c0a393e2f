"""How the pipeline is doing."""

from datetime import UTC, datetime
from importlib.metadata import version

from msgspec import Struct

from antumbra.model import total
from antumbra.streams import names
from antumbra.streams.deadlines import DEADLINES
from antumbra.streams.groups import Backlog, backlog
from antumbra_services.common.access import visible_projects
from antumbra_services.common.brakes import Brakes
from antumbra_services.sink.app.paging import Where
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session


class Unreplayable(Struct):
    code: str
    reason: str
    remedy: str
    runs: int


class RunCounts(Struct):
    runs: int
    incomplete: int
    tool_calls: int
    replayable: int
    unreplayable: list[Unreplayable]


class CandidateStatus(Struct):
    name: str
    shadow: float
    control: bool
    paused: bool
    spent_today: float | None
    max_cost_per_day: float | None
    max_per_minute: int | None


class WorkerStatus(Struct):
    """Over all its streams."""

    lag: int | None
    pending: int


class Status(Struct):
    version: str
    now: datetime
    project: str
    projects: list[str]
    production: RunCounts
    simulations: int
    scores: int
    unsealed: int
    dead_letters: int
    backlog: list[Backlog]
    workers: dict[str, WorkerStatus]
    candidates: list[CandidateStatus]


async def status(sink: Sink, project: str) -> Status:
    def stored(session: Session) -> tuple[list[str], RunCounts, int, int]:
        return (
            [name for (name,) in session.execute("SELECT DISTINCT project FROM run_records ORDER BY 1")],
            count_runs(session, Where(project)),
            session.value("SELECT count(*) FROM simulation_records WHERE project = ?", [project]),
            session.value("SELECT count(value) FROM score_records WHERE project = ?", [project]),
        )

    projects, production, simulations, scores = await sink.db.read(stored)
    streams = [row for stream in sink.context.streams for row in await backlog(sink.bus, stream)]
    return Status(
        version("antumbra"),
        datetime.now(UTC),
        project,
        visible_projects(projects),
        production,
        simulations,
        scores,
        unsealed=await sink.bus.redis.zcard(DEADLINES),
        dead_letters=await sink.bus.redis.xlen(names.DEAD_LETTERS),
        backlog=streams,
        workers=_by_worker(streams),
        candidates=[await candidate_status(sink, name) for name in sink.config.candidates],
    )


def _by_worker(streams: list[Backlog]) -> dict[str, WorkerStatus]:
    groups = {row.group: [other for other in streams if other.group == row.group] for row in streams}
    return {
        name: WorkerStatus(total(r.lag for r in rows), sum(r.pending for r in rows))
        for name, rows in groups.items()
    }


def count_runs(session: Session, where: Where) -> RunCounts:
    source = f"FROM run_records WHERE candidate IS NULL AND {where}"
    ((runs, incomplete, tool_calls, replayable),) = session.execute(
        "SELECT count(*), count(*) FILTER (NOT complete), coalesce(sum(tool_calls), 0), "
        f"count(*) FILTER (blockers IS NULL) {source}",
        where.values,
    )
    blocked = session.execute(
        "SELECT b.code, min(b.reason), b.remedy, count(*) "
        f"FROM (SELECT unnest(blockers) AS b {source}) GROUP BY ALL ORDER BY 4 DESC LIMIT 20",
        where.values,
    )
    return RunCounts(runs, incomplete, tool_calls, replayable, [Unreplayable(*row) for row in blocked])


async def candidate_status(sink: Sink, name: str) -> CandidateStatus:
    candidate = sink.config.candidate(name)
    brakes = Brakes(sink.bus, name, candidate)
    return CandidateStatus(
        name,
        candidate.shadow,
        candidate.control,
        await brakes.is_paused(),
        await brakes.spent_today(),
        candidate.max_cost_per_day,
        candidate.max_per_minute,
    )


async def set_paused(sink: Sink, name: str, paused: bool) -> CandidateStatus:
    await Brakes(sink.bus, name, sink.config.candidate(name)).set_paused(paused)
    return await candidate_status(sink, name)
