"""Builds a report from one snapshot of the database."""

from datetime import datetime

from msgspec.structs import replace

from antumbra.model import OUTCOMES
from antumbra.scorers import SAME_WRITES
from antumbra.statistics.sequential import Sums, Trend, trends
from antumbra.statistics.verdict import Verdict
from antumbra_services.sink.app.report import queries, wording
from antumbra_services.sink.app.report.shape import (
    AgainstControl,
    Cause,
    Coverage,
    MissGroup,
    Report,
    ScorerDelta,
    ToolChanges,
)
from antumbra_services.sink.app.simulations import decode_simulation
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Row, Session

_VERDICTS: tuple[Verdict, ...] = ("worse", "better", "no_clear_change")


async def candidate_report(sink: Sink, project: str, name: str, since: datetime | None = None) -> Report:
    """A candidate that has left the configuration keeps its report."""
    candidates = sink.config.candidates
    controls = [other for other, candidate in candidates.items() if candidate.control]
    control = controls[0] if controls and name not in controls else None
    report = await sink.db.read(lambda session: _build(session, project, name, control, since))
    if not report.coverage.simulated:
        sink.config.candidate(name)
    return report


def _build(session: Session, project: str, name: str, control: str | None, since: datetime | None) -> Report:
    scope = {"project": project, "candidate": name, "since": since}
    totals = session.rows(queries.TOTALS, scope)
    outcomes = dict.fromkeys(map(str, OUTCOMES), 0) | {row["outcome"]: row["simulations"] for row in totals}
    simulated, conclusive = sum(outcomes.values()), outcomes["same"] + outcomes["changed"]
    paired = session.rows(queries.AGAINST_CONTROL, scope | {"control": control}) if control else []
    scored = session.rows(queries.SCORERS, scope | {"control": control})
    judged = _judge(paired, scored)
    rates = {row["name"]: _rates(row, trend) for row, trend in zip(paired, judged, strict=False)}
    costed = sum(row["costed"] for row in totals)
    report = Report(
        candidate=name,
        control=control,
        verdict=next((v for v in _VERDICTS if any(trend.verdict == v for trend in judged)), "undecided"),
        summary="",
        outcomes=outcomes,
        against_control=rates.get(""),
        writes=_writes(session, scope, conclusive, rates),
        coverage=Coverage(
            production_runs=session.value(queries.PRODUCTION_RUNS, {"project": project, "since": since}),
            simulated=simulated,
            conclusive=conclusive,
            measured=1 - outcomes["inconclusive"] / simulated if simulated else None,
            not_shadowed=dict(session.execute(queries.NOT_SHADOWED, scope)),
        ),
        misses=_misses(session, scope) if simulated > conclusive else [],
        causes=[Cause(*row) for row in session.execute(queries.CAUSES, scope)]
        if simulated > conclusive
        else [],
        scorers=[
            _delta(row, trend, control) for row, trend in zip(scored, judged[len(paired) :], strict=True)
        ],
        answers_changed=sum(row["answers_changed"] for row in totals),
        possibly_stale=sum(row["possibly_stale"] for row in totals),
        cost=sum(row["cost"] or 0 for row in totals) if costed else None,
        costed=costed,
    )
    # Without a control, steady scores say nothing about writes that changed.
    if report.verdict != "worse" and outcomes["changed"] and report.against_control is None:
        report.verdict = "undecided"
    report.summary = wording.report_summary(report)
    return report


def _judge(paired: list[Row], scored: list[Row]) -> list[Trend]:
    sums = [replace(Sums(*row["sums"]), lower_is_better=True) for row in paired]
    sums += [Sums(*row["sums"]) for row in scored]
    return list(trends(dict(enumerate(sums))).values())


def _rates(row: Row, trend: Trend) -> AgainstControl:
    return AgainstControl(
        turns=trend.pairs,
        rate=row["mine"] / trend.pairs,
        control_rate=row["theirs"] / trend.pairs,
        ci_low=trend.ci_low,
        ci_high=trend.ci_high,
        verdict=trend.verdict,
    )


def _writes(
    session: Session, scope: Row, conclusive: int, rates: dict[str, AgainstControl]
) -> list[ToolChanges]:
    arguments = session.execute(queries.ARGUMENTS, scope)
    tools = []
    for row in session.rows(queries.WRITES, scope):
        tool = ToolChanges(
            **row,
            arguments={argument: count for name, argument, count in arguments if name == row["name"]},
            rate=row["turns"] / conclusive,
            control=rates.get(row["name"]),
        )
        tool.summary = wording.tool_summary(tool)
        tools.append(tool)
    return tools


def _misses(session: Session, scope: Row) -> list[MissGroup]:
    groups = []
    for name, count, key in session.execute(queries.MISSES, scope):
        simulation = decode_simulation(
            session.value("SELECT body FROM simulation_records WHERE key = ?", [key])
        )
        example = next(miss for miss in simulation.misses if miss.name == name)
        groups.append(
            MissGroup(name=name, count=count, example=example, config=wording.fixture_line(example))
        )
    return groups


def _delta(row: Row, trend: Trend, control: str | None) -> ScorerDelta:
    baseline_mean = row["baseline"] / trend.pairs if trend.pairs else None
    own_mean = row["total"] / row["scored"] if row["scored"] else None
    paired = baseline_mean is not None and trend.delta is not None
    return ScorerDelta(
        scorer_id=row["scorer_id"],
        baseline=control or "none" if row["scorer_id"] == SAME_WRITES else "production",
        baseline_mean=baseline_mean,
        baseline_n=trend.pairs,
        candidate_mean=(row["baseline"] + row["sums"][2]) / trend.pairs if paired else own_mean,
        candidate_n=trend.pairs or row["scored"],
        skipped=row["skipped"],
        skip_reason=row["skip_reason"],
        delta=trend.delta,
        ci_low=trend.ci_low,
        ci_high=trend.ci_high,
        verdict=trend.verdict,
    )
