"""The scorer worker: runs in, scores and skips out."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antumbra.model import Call, Run, Score, Simulation, Skipped
from antumbra.scorers import Scorers, same_writes
from antumbra.streams import names
from antumbra.streams.messages import CandidateRun, ProductionRun, Scorecard, Scores
from antumbra_services.common.context import Context, Service


@asynccontextmanager
async def serve(context: Context) -> AsyncIterator[Service]:
    scorer = Scorer(context)
    async with (
        context.consumer(names.PRODUCTION_RUNS, "scorer", ProductionRun, scorer.on_production),
        context.consumer(names.CANDIDATE_RUNS, "scorer", CandidateRun, scorer.on_candidates),
    ):
        yield Service()


class Scorer:
    def __init__(self, context: Context) -> None:
        self._bus = context.bus
        self._config = context.config
        self._scorers = Scorers(context.config)

    async def on_production(self, messages: list[ProductionRun]) -> None:
        await self._score([(message.run, None) for message in messages])

    async def on_candidates(self, messages: list[CandidateRun]) -> None:
        await self._score([(message.run, message.simulation) for message in messages if message.run])

    async def _score(self, runs: list[tuple[Run, Simulation | None]]) -> None:
        def cards() -> list[Scorecard]:
            return [Scorecard(run.project, self._assess(run, simulation)) for run, simulation in runs]

        # A team's own scorer may be slow, and must not stall the other workers of this process.
        scored = await asyncio.to_thread(cards) if self._config.scoring.custom else cards()
        await self._bus.publish(names.SCORES, Scores(cards=scored))

    def _assess(self, run: Run, simulation: Simulation | None) -> list[Score | Skipped]:
        scoring = self._config.scoring
        assessments = self._scorers.score(run, scoring.scorers, scoring.config)
        if simulation is None:
            return assessments
        made = [Call(write.name, write.production) for write in simulation.writes if write.change != "extra"]
        writes = same_writes(run, made, self._config.tools)
        if simulation.conclusive:
            return [*assessments, writes]
        reason = f"the simulation's outcome is {simulation.outcome}: {simulation.reason}"
        if simulation.outcome == "failed":
            return [*assessments, _skipped(writes, reason)]
        return [_skipped(assessment, reason) for assessment in [*assessments, writes]]


def _skipped(assessment: Score | Skipped, reason: str) -> Skipped:
    return Skipped(
        trace_id=assessment.trace_id,
        scorer_id=assessment.scorer_id,
        scorer_version=assessment.scorer_version,
        config=assessment.config,
        reason=reason,
    )
