"""The scorer worker: runs in, scores and skips out."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from antumbra.model import Run, Simulation
from antumbra.sampling import is_sampled
from antumbra.scorers import SAME_WRITES, Scorers
from antumbra.streams import names
from antumbra.streams.messages import CandidateRun, JudgeJob, Plan, ProductionRun, Scorecard, Scores
from antumbra.streams.periodic import together
from antumbra_services.common.assessing import Assessor, not_run
from antumbra_services.common.context import Context, Service
from antumbra_services.scorer.judging import judging, queue_for_judge

_Work = tuple[Run, Simulation | None, Plan]


@asynccontextmanager
async def serve(context: Context) -> AsyncIterator[Service]:
    scorer = Scorer(context)
    async with together(
        [
            judging(context),
            context.consumer(names.PRODUCTION_RUNS, "scorer", ProductionRun, scorer.on_production),
            context.consumer(names.CANDIDATE_RUNS, "scorer", CandidateRun, scorer.on_candidates),
        ]
    ):
        yield Service()


class Scorer:
    def __init__(self, context: Context) -> None:
        self._bus = context.bus
        self._config = context.config
        self._scorers = Scorers(context.config)
        self._assessor = Assessor(context.config, self._scorers)

    async def on_production(self, messages: list[ProductionRun]) -> None:
        await self._score([(m.run, None, self._live_plan(m.run, judged=not m.provisional)) for m in messages])

    async def on_candidates(self, messages: list[CandidateRun]) -> None:
        work: list[_Work] = []
        for message in messages:
            if message.run or message.plan:
                run = message.run or not_run(message.simulation)
                work.append((run, message.simulation, message.plan or self._live_plan(run, judged=True)))
        await self._score(work)

    async def _score(self, work: list[_Work]) -> None:
        def assess() -> tuple[list[Scorecard], list[JudgeJob]]:
            cards, jobs = [], []
            for run, simulation, plan in work:
                assessments, for_judge = self._assessor.assess(run, simulation, plan)
                cards.append(Scorecard(run.project, assessments))
                jobs += for_judge
            return cards, jobs

        # A team's own scorer may be slow, and must not stall the other workers of this process.
        cards, jobs = await asyncio.to_thread(assess) if self._config.scoring.custom else assess()
        await self._bus.publish(names.SCORES, Scores(cards=cards))
        for job in jobs:
            await queue_for_judge(self._bus, job)

    def _live_plan(self, run: Run, *, judged: bool) -> Plan:
        scoring, judge = self._config.scoring, self._config.judge
        scorers = list(dict.fromkeys(scoring.scorers))
        if judge is not None and not (judged and is_sampled(run, judge.sample)):
            scorers = [name for name in scorers if not self._scorers.is_criterion(name)]
        if run.candidate is not None:
            scorers.append(SAME_WRITES)
        return Plan(scorers=scorers, config=scoring.config, production_writes=True)
