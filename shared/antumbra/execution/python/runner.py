"""`python = "module:function"`."""

import asyncio
from pathlib import Path

from antumbra.candidate import Answer
from antumbra.config import CandidateConfig
from antumbra.execution.attempt import Attempt, Disturbed, Failed, Inconclusive, TimedOut
from antumbra.execution.python.pool import Pool, environment
from antumbra.execution.python.process import Died, Job, Launch
from antumbra.execution.python.protocol import Finished
from antumbra.redaction import Redactor

SHORTEST_START_SECONDS = 30.0
_MOST_ISOLATED = 16
# A stall counts when it takes this share of an attempt's time, and is longer than a scheduling hiccup.
_STALLED_SHARE = 0.25
_HICCUP_SECONDS = 0.5


class PythonRunner:
    def __init__(self, target: str, config: CandidateConfig, folder: Path, redactor: Redactor) -> None:
        start_seconds = max(config.timeout_seconds, SHORTEST_START_SECONDS)
        launch = Launch(target, folder, environment(config.env), start_seconds, redactor)
        self._usual = Pool(launch, config.concurrency)
        self._isolated = Pool(launch, min(config.concurrency, _MOST_ISOLATED), isolated=True)

    async def run(self, attempt: Attempt) -> Answer:
        pool = self._isolated if attempt.alone else self._usual
        try:
            child, job = await pool.start(attempt.task, None, attempt.call)
        except Died as death:
            raise Failed(f"the candidate's process {death}") from None
        try:
            async with attempt.running():
                finished = await pool.result(job)
        except Died as death:
            raise (Disturbed if job.shared else Failed)(f"the candidate's process {death}") from None
        except TimedOut as timeout:
            child.stop(job)
            if child.ready and child.ready.is_async and await _was_held_up(job):
                raise Disturbed(str(timeout)) from None
            raise
        finally:
            child.stop(job)
        held_up = job.shared and _stalled(finished) and finished.stalled_seconds > _HICCUP_SECONDS
        attempt.own_seconds = None if held_up else finished.own_seconds
        if finished.answer is not None:
            return finished.answer
        if finished.missed and attempt.gateway.misses:
            raise Inconclusive(f"the candidate stopped at a miss: {finished.error}")
        raise Failed(f"the candidate raised {finished.error}")

    async def aclose(self) -> None:
        await asyncio.gather(self._usual.aclose(), self._isolated.aclose())


async def _was_held_up(job: Job) -> bool:
    """Whether a neighbour may have caused the timeout by blocking the event loop."""
    if not job.shared:
        return False
    end = await asyncio.shield(job.end)
    return isinstance(end, Died) or end.answer is not None or _stalled(end)


def _stalled(finished: Finished) -> bool:
    return finished.stalled_seconds > _STALLED_SHARE * finished.own_seconds
