"""Takes one sweep to its end, keeping a bounded window of its tasks in Redis."""

import asyncio
from time import monotonic

import structlog

from antumbra.errors import AntumbraError
from antumbra.streams import names
from antumbra.streams.bus import is_outage
from antumbra_services.sink.app.regression.comparing import decide_sweep
from antumbra_services.sink.app.regression.following import Follower
from antumbra_services.sink.app.regression.sending import Sender
from antumbra_services.sink.app.regression.sweeps import Sweep, end_sweep, note_progress, stop_sweep
from antumbra_services.sink.app.regression.tasks import Task, finished, load_tasks
from antumbra_services.sink.app.sink import Sink

WINDOW = 512
# How long a sweep waits for a worker, or for Redis, before it fails.
PATIENCE_SECONDS = 600.0
_PAUSE_SECONDS = (0.05, 0.5)

log = structlog.get_logger()


async def run_sweep(sink: Sink, sweep: Sweep, relayed: int) -> None:
    """`relayed` is the number of cases that went to Redis before a restart."""
    try:
        await Relay(sink, sweep, relayed).run()
        result = await decide_sweep(sink, sweep)
        await sink.db.write(lambda s: end_sweep(s, sweep.project, sweep.id, "done", result=result))
    except Exception as error:
        if is_outage(error):  # It is taken up again.
            return
        if not isinstance(error, AntumbraError):
            log.exception("a sweep failed", sweep_id=sweep.id)
        reason = sink.context.redactor.text(str(error) or type(error).__name__)
        await stop_sweep(sink, sweep.project, sweep.id, "failed", reason)


class Relay:
    def __init__(self, sink: Sink, sweep: Sweep, relayed: int) -> None:
        self._sink = sink
        self._sweep = sweep
        self._sender = Sender(sink, sweep)
        self._relayed = relayed
        self._loaded = 0
        self._done = 0
        self._flight: list[Task] = []
        self._follower: Follower | None = None
        self._followed: set[Task] = set()
        self._last_sign_of_life = monotonic()
        candidates = [sweep.candidate, *([sweep.baseline] if sweep.baseline_kind == "candidate" else [])]
        self._window = max(WINDOW, 4 * sum(sink.config.candidate(name).concurrency for name in candidates))
        self._stages = [
            *((names.jobs("sweep", name), "replay") for name in candidates),
            (names.CANDIDATE_RUNS, "scorer"),
            (names.CANDIDATE_RUNS, "sink"),
            (names.SWEEP_JUDGING, "scorer"),
            (names.SCORES, "sink"),
        ]

    async def run(self) -> None:
        shortest, longest = _PAUSE_SECONDS
        pause = shortest
        while self._flight or self._loaded < self._sweep.cases:
            try:
                await self._top_up()
                await asyncio.sleep(pause)
                began = monotonic()
                if await self._collect():
                    # Looking costs more as the scores grow, and must leave the time to the workers.
                    pause = min(max(shortest, 8 * (monotonic() - began)), longest)
                elif (pause := min(pause * 1.5, longest)) == longest:
                    await self._look_for_losses()
            except Exception as error:
                if not is_outage(error):
                    raise
                self._check_patience(f"a store was unavailable ({error})")
                await asyncio.sleep(longest)

    async def _top_up(self) -> None:
        sweep, room = self._sweep, self._window - len(self._flight)
        if self._loaded == sweep.cases or room < self._window // 2:
            return
        start = self._loaded
        end = min(sweep.cases, start + max(1, room // (sweep.total // sweep.cases)))
        tasks = await self._sink.db.read(lambda session: load_tasks(session, sweep, start, end))
        # Noted before it is sent: a crash in between loses tasks, which is noticed, and runs none twice.
        await self._sink.db.write(lambda s: note_progress(s, sweep, done=self._done, relayed=end))
        self._flight += tasks
        self._loaded = end
        await self._sender.send([task for task in tasks if task.position >= self._relayed])

    async def _collect(self) -> bool:
        done = await self._sink.db.read(lambda session: finished(session, self._sweep, self._flight))
        if done:
            self._flight = [task for task in self._flight if task not in done]
            self._done += sum(task.job is not None for task in done)
            self._last_sign_of_life = monotonic()
            await self._sink.db.write(lambda s: note_progress(s, self._sweep, done=self._done, relayed=0))
        return bool(done)

    async def _look_for_losses(self) -> None:
        if self._follower is None:
            self._follower, self._followed = Follower(self._sink.bus, self._stages), set(self._flight)
        if await self._follower.has_passed():
            self._follower = None
            await self._collect()
            await self._sender.recover([task for task in self._flight if task in self._followed])
        elif role := await self._follower.absent_worker():
            self._check_patience(f"no {role} worker took its work")
            return
        self._last_sign_of_life = monotonic()

    def _check_patience(self, cause: str) -> None:
        if monotonic() - self._last_sign_of_life > PATIENCE_SECONDS:
            raise AntumbraError(f"for {PATIENCE_SECONDS:g} s, {cause}")
