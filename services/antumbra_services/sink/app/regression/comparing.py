"""Compares two experiments, and asks the gate about them. Each is given by its id or name."""

import asyncio

from msgspec.structs import replace

from antumbra.errors import Conflict
from antumbra.gate import DEFAULT_MIN_COVERAGE, Decision, Rule, decide
from antumbra.statistics import Comparison, compare
from antumbra_services.sink.app.regression.experiments import experiment_named, find_experiment
from antumbra_services.sink.app.regression.observations import Side, production_side, side_of
from antumbra_services.sink.app.regression.sweeps import PRODUCTION, Sweep
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session


async def compare_experiments(sink: Sink, project: str, baseline: str | None, candidate: str) -> Comparison:
    """Without a baseline: the one that the candidate's sweep had, else production."""
    sides = await sink.db.read(lambda session: _sides(session, project, baseline, candidate))
    return await asyncio.to_thread(_compare, *sides)


async def gate_experiments(
    sink: Sink,
    project: str,
    baseline: str | None,
    candidate: str,
    *,
    rule: Rule = "regressed",
    min_coverage: float = DEFAULT_MIN_COVERAGE,
) -> Decision:
    sides = await sink.db.read(lambda session: _sides(session, project, baseline, candidate))
    for side in sides:
        if side.sweep and side.sweep.status == "running":
            raise Conflict(
                f"sweep {side.sweep.id} is still running ({side.sweep.done} of {side.sweep.total})"
            )
    return await asyncio.to_thread(_decide, *sides, rule, min_coverage)


async def decide_sweep(sink: Sink, sweep: Sweep) -> Decision:
    sides = await sink.db.read(lambda session: _sides(session, sweep.project, None, sweep.id))
    return await asyncio.to_thread(_decide, *sides, sweep.rule, sweep.min_coverage)


def _sides(session: Session, project: str, baseline: str | None, candidate: str) -> tuple[Side, Side]:
    experiment = experiment_named(session, project, candidate)
    after = side_of(session, project, experiment)
    own = after.sweep if after.sweep and after.sweep.id == experiment.id else None
    if own and (baseline is None or (baseline == own.baseline and own.baseline_kind != "experiment")):
        baseline = own.baseline_experiment_id
    if baseline is None or baseline == PRODUCTION:
        named = find_experiment(session, project, PRODUCTION)
        # A team may keep an experiment of that name. One that another sweep recorded has other cases.
        if named is None or named.sweep_id is not None:
            return production_side(session, project, after), after
    return side_of(session, project, experiment_named(session, project, baseline or PRODUCTION)), after


def _compare(before: Side, after: Side) -> Comparison:
    baseline = before.observations
    if before.sweep and after.sweep and after.cases and before.sweep.dataset_id == after.sweep.dataset_id:
        # A case that was deleted since is not one that the candidate failed to run.
        current = {case["case_id"] for case in after.cases}
        baseline = [one for one in baseline if one.case_id in current]
    return compare(baseline, after.observations_against(baseline))


def _decide(before: Side, after: Side, rule: Rule, min_coverage: float) -> Decision:
    if after.sweep is None and any(one.case_id for one in after.scores):
        # Posted scores name no dataset, so only the baseline shows that a pinned case was left out.
        faced = {case["case_id"] for case in after.cases}
        left_out = [case for case in before.cases if case["pinned"] and case["case_id"] not in faced]
        after = replace(after, cases=after.cases + left_out)
    return decide(_compare(before, after), after.case_results, rule=rule, min_coverage=min_coverage)
