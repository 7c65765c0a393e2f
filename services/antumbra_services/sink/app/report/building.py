"""Builds a report from one snapshot of the database."""

from datetime import datetime
from weakref import WeakKeyDictionary

from antumbra.durations import zoned
from antumbra.model import OUTCOMES
from antumbra.scorers import SAME_WRITES
from antumbra.statistics.sequential import Sums, Trend, trends
from antumbra.statistics.verdict import Verdict
from antumbra_services.sink.app.report import queries, wording
from antumbra_services.sink.app.report.shape import (
    AgainstControl,
    Cause,
    Coverage,
    Finding,
    MissGroup,
    Report,
    ScorerDelta,
    ToolChanges,
)
from antumbra_services.sink.app.report.tally import Figures, Subject, Tallies
from antumbra_services.sink.app.report.timeline import step_for, timeline
from antumbra_services.sink.app.simulations import decode_simulation
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Database, Session

_VERDICTS: tuple[Verdict, ...] = ("worse", "better", "no_clear_change")
_MOST_MISSES, _MOST_CAUSES = 20, 5

_tallies: WeakKeyDictionary[Database, Tallies] = WeakKeyDictionary()


async def candidate_report(sink: Sink, project: str, name: str, since: datetime | None = None) -> Report:
    """A candidate that has left the configuration keeps its report."""
    controls = [other for other, candidate in sink.config.candidates.items() if candidate.control]
    control = controls[0] if controls and name not in controls else None
    tallies = _tallies.setdefault(sink.db, Tallies())
    since = since and zoned(since)
    report = await sink.db.read(lambda session: build_report(session, tallies, project, name, control, since))
    if not report.coverage.simulated:
        sink.config.candidate(name)
    return report


def build_report(
    session: Session, tallies: Tallies, project: str, name: str, control: str | None, since: datetime | None
) -> Report:
    ((production_runs, span),) = session.execute(queries.PRODUCTION, {"project": project, "since": since})
    subject = Subject(project, name, control, step_for(span or 0))
    figures = tallies.figures(session, subject, since)
    totals = [sum(row[place] for row in figures["outcome"].values()) for place in range(5)]
    simulated, answers_changed, possibly_stale, _, costed = map(int, totals)
    outcomes = {str(o): int(figures["outcome"].get((o, ""), [0])[0]) for o in OUTCOMES}
    conclusive = outcomes["same"] + outcomes["changed"]
    judged = trends(_sums(figures))
    rates = {
        key[0]: _rates(figures[kind][key], trend) for (kind, key), trend in judged.items() if kind != "scorer"
    }
    scope = {"project": project, "candidate": name, "since": since}
    report = Report(
        candidate=name,
        control=control,
        verdict=next((v for v in _VERDICTS if any(t.verdict == v for t in judged.values())), "undecided"),
        summary="",
        outcomes=outcomes,
        timeline=timeline(figures["period"], subject.step),
        against_control=rates.get(""),
        writes=_writes(figures, conclusive, rates),
        coverage=Coverage(
            production_runs=production_runs,
            simulated=simulated,
            conclusive=conclusive,
            measured=1 - outcomes["inconclusive"] / simulated if simulated else None,
            not_shadowed=dict(session.execute(queries.NOT_SHADOWED, scope)),
        ),
        misses=[_miss(session, subject, *row) for row in _ranked(figures, "miss")[:_MOST_MISSES]],
        causes=[Cause(*key, count) for key, (count,) in _ranked(figures, "cause")[:_MOST_CAUSES]],
        scorers=[
            _delta(figures, key, judged["scorer", key], control)
            for key in sorted(figures["scorer"], key=lambda key: (key[0], -figures["scorer"][key][0], key))
        ],
        answers_changed=answers_changed,
        possibly_stale=possibly_stale,
        cost=totals[3] if costed else None,
        costed=costed,
    )
    # Without a control, steady scores say nothing about writes that changed.
    if report.verdict != "worse" and outcomes["changed"] and report.against_control is None:
        report.verdict = "undecided"
    report.summary = wording.report_summary(report)
    return report


def _ranked(figures: Figures, kind: str, name: str | None = None) -> list[tuple[tuple[str, str], list[int]]]:
    """Rows of counts, the commonest first."""
    rows = [(key, list(map(int, row))) for key, row in figures[kind].items() if name in (None, key[0])]
    return sorted(rows, key=lambda row: (-row[1][0], row[0]))


def _sums(figures: Figures) -> dict[tuple[str, tuple[str, str]], Sums]:
    sums = {("scorer", key): _as_sums(row[6:]) for key, row in figures["scorer"].items()}
    if paired := figures["paired"].get(("", "")):
        sums["paired", ("", "")] = _as_sums(paired[2:7], lower_is_better=True)
        for key, row in figures["paired tool"].items():
            sums["paired tool", key] = _as_sums([*paired[7:], *row[2:]], lower_is_better=True)
    return sums


def _as_sums(figures: list[float], lower_is_better: bool = False) -> Sums:
    n, n_squared, s, s_squared, s_times_n = figures
    return Sums(n, n_squared, s, s_squared, s_times_n, lower_is_better)


def _rates(row: list[float], trend: Trend) -> AgainstControl:
    return AgainstControl(
        turns=trend.pairs,
        differing=int(row[0]),
        control_differing=int(row[1]),
        rate=row[0] / trend.pairs,
        control_rate=row[1] / trend.pairs,
        ci_low=trend.ci_low,
        ci_high=trend.ci_high,
        verdict=trend.verdict,
    )


def _writes(figures: Figures, conclusive: int, rates: dict[str, AgainstControl]) -> list[ToolChanges]:
    tools = []
    for (name, _), (_, turns) in _ranked(figures, "tool"):
        changes = {change: counts for (_, change), counts in _ranked(figures, "change", name)}
        arguments = {argument: counts for (_, argument), counts in _ranked(figures, "argument", name)}
        same, changed, extra, missing = (
            changes.get(change, [0])[0] for change in ("same", "changed", "extra", "missing")
        )
        tool = ToolChanges(
            name=name,
            same=same,
            changed=changed,
            extra=extra,
            missing=missing,
            arguments={argument: calls for argument, (calls, _) in arguments.items()},
            findings=[Finding("changed", argument, counts[1]) for argument, counts in arguments.items()]
            + [Finding(kind, None, changes[kind][1]) for kind in ("extra", "missing") if kind in changes],
            turns=turns,
            rate=turns / conclusive,
            control=rates.get(name),
        )
        tool.summary = wording.tool_summary(tool)
        tools.append(tool)
    return sorted(tools, key=lambda tool: (-tool.turns, -tool.same, tool.name))


def _miss(session: Session, subject: Subject, key: tuple[str, str], counts: list[int]) -> MissGroup:
    body = session.value(queries.MISS_EXAMPLE, [subject.project, subject.candidate, key[0]])
    example = next(miss for miss in decode_simulation(body).misses if miss.name == key[0])
    return MissGroup(
        name=key[0], count=counts[0], turns=counts[1], example=example, config=wording.fixture_line(example)
    )


def _delta(figures: Figures, key: tuple[str, str], trend: Trend, control: str | None) -> ScorerDelta:
    scored, total, skipped, baseline, fell, rose, _, _, moved, *_ = figures["scorer"][key]
    own_mean = total / scored if scored else None
    return ScorerDelta(
        scorer_id=key[0],
        variant=key[1],
        baseline=control or "none" if key[0] == SAME_WRITES else "production",
        baseline_mean=baseline / trend.pairs if trend.pairs else None,
        baseline_n=trend.pairs,
        candidate_mean=(baseline + moved) / trend.pairs if trend.pairs else own_mean,
        candidate_n=trend.pairs or int(scored),
        fell=int(fell),
        rose=int(rose),
        skipped=int(skipped),
        skip_reason=next((reason for (_, reason), _ in _ranked(figures, "skip", key[1])), None),
        delta=trend.delta,
        ci_low=trend.ci_low,
        ci_high=trend.ci_high,
        verdict=trend.verdict,
    )
