"""Hands a sweep's tasks to the workers, again if they were lost, and gives up on those that stay lost."""

import asyncio
from collections import defaultdict

from msgspec.structs import replace

from antumbra.errors import AntumbraError
from antumbra.streams import names
from antumbra.streams.messages import CandidateRun, JudgeJob, Message, Scorecard
from antumbra_services.common.assessing import Assessor, not_run
from antumbra_services.common.jobs import abandoned
from antumbra_services.sink.app.regression.sweeps import Sweep
from antumbra_services.sink.app.regression.tasks import Task, finished, simulation_key, unscored
from antumbra_services.sink.app.runs import find_run
from antumbra_services.sink.app.simulations import decode_simulation
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session
from antumbra_services.sink.store.records import store_scores, store_simulations

_MOST_SENDS = 3
_LOST = f"its result did not arrive in {_MOST_SENDS} tries; see the dead letters"


class Sender:
    def __init__(self, sink: Sink, sweep: Sweep) -> None:
        self._sink = sink
        self._sweep = sweep
        self._assessor = Assessor(sink.config, sink.scorers)

    async def send(self, tasks: list[Task], results: dict[Task, CandidateRun] | None = None) -> None:
        """A task that has one of `results` is only scored again: its candidate has run."""
        queues: defaultdict[str, list[Message]] = defaultdict(list)
        for task in tasks:
            if results and task in results:
                queues[names.CANDIDATE_RUNS].append(results[task])
            elif task.job:
                queues[names.jobs("sweep", task.job.simulation.candidate)].append(task.job)
        for stream, messages in queues.items():
            await self._sink.bus.publish(stream, *messages)
        if recordings := [task for task in tasks if task.job is None]:
            await self._score_recordings(recordings)
        for task in tasks:
            task.sends += 1

    async def recover(self, lost: list[Task]) -> None:
        if hopeless := [task for task in lost if task.sends >= _MOST_SENDS]:
            await self._sink.db.write(lambda session: self._give_up(session, hopeless))
            ended = await self._sink.db.read(lambda session: finished(session, self._sweep, hopeless))
            if refused := [task for task in hopeless if task not in ended]:
                raise AntumbraError(
                    f"no result of case {refused[0].plan.case_id} can be stored, since its operation "
                    "was deleted; delete the case too"
                )
        again = [task for task in lost if task.sends < _MOST_SENDS]
        await self.send(again, await self._sink.db.read(lambda session: self._results(session, again)))

    async def _score_recordings(self, tasks: list[Task]) -> None:
        def assess() -> tuple[list[Scorecard], list[JudgeJob]]:
            assessed = [self._assessor.assess(task.recording, None, task.plan) for task in tasks]
            cards = [Scorecard(self._sweep.project, assessments) for assessments, _ in assessed]
            return cards, [job for _, jobs in assessed for job in jobs]

        cards, jobs = await asyncio.to_thread(assess)
        await self._sink.db.write(lambda session: store_scores(session, cards))
        if jobs:
            await self._sink.bus.publish(names.SWEEP_JUDGING, *jobs)

    def _results(self, session: Session, tasks: list[Task]) -> dict[Task, CandidateRun]:
        results = {}
        query = "SELECT body FROM simulation_records WHERE key = ?::UUID"
        for task in tasks:
            if task.job and (body := session.value(query, [simulation_key(task.job)])):
                simulation = decode_simulation(body)
                run = find_run(session, simulation.project, simulation.simulation_execution_id)
                results[task] = CandidateRun(simulation=simulation, run=run, plan=task.plan)
        return results

    def _give_up(self, session: Session, tasks: list[Task]) -> None:
        cards = []
        for task, missing in zip(tasks, unscored(session, self._sweep, tasks), strict=True):
            run = not_run(task.job.simulation) if task.job else task.recording
            skips = self._assessor.skip_all(run, replace(task.plan, scorers=missing), _LOST)
            cards.append(Scorecard(self._sweep.project, skips))
        store_scores(session, cards)
        ended = [abandoned(task.job.simulation, _LOST) for task in tasks if task.job]
        store_simulations(session, [CandidateRun(simulation=simulation, run=None) for simulation in ended])
