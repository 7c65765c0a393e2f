"""Starts the sweeps of `[sweeps.NAME]` when they are due."""

from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec.structs import asdict

from antumbra.cron import Schedule
from antumbra.errors import InvalidInput, NotFound
from antumbra_services.sink.app.regression.starting import SweepRequest, commit_sweep, new_sweep
from antumbra_services.sink.app.regression.sweeps import add_sweep, end_sweep
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session


class Scheduler:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._schedules = {name: Schedule(s.cron, s.timezone) for name, s in sink.config.sweeps.items()}
        self._last_fired: dict[str, datetime] = {}
        for name, sweep in sink.config.sweeps.items():
            try:
                sink.scorers.check(sweep.scorers or [], {})
            except InvalidInput as error:
                raise InvalidInput(f"[sweeps.{name}]: {error}") from None

    async def fire_due(self, now: datetime | None = None) -> None:
        now = now or datetime.now(UTC)
        for name, schedule in self._schedules.items():
            if name not in self._last_fired:
                self._last_fired[name] = await self._sink.db.write(partial(_last_fired, name, now))
            if due := schedule.due(self._last_fired[name], now):
                await self._sink.db.write(partial(self._fire, name, due))
                self._last_fired[name] = due

    def _fire(self, name: str, due: datetime, session: Session) -> None:
        """The sweep and the time are committed together, so no crash repeats or drops a night."""
        config = self._sink.config.sweeps[name]
        session.execute("UPDATE schedule_records SET last_fired = ? WHERE name = ?", [due, name])
        sweep = new_sweep(self._sink, config.project, msgspec.convert(asdict(config), SweepRequest))
        sweep.schedule, sweep.scheduled_for = name, due
        try:
            commit_sweep(self._sink, session, sweep, config.baseline)
        except (InvalidInput, NotFound) as error:
            # Nobody is there to read the error, so the night is kept as a sweep that failed.
            add_sweep(session, sweep)
            end_sweep(session, sweep.project, sweep.id, "failed", reason=str(error))


def _last_fired(name: str, now: datetime, session: Session) -> datetime:
    """A new schedule has missed nothing."""
    known = session.value("SELECT epoch_us(last_fired) FROM schedule_records WHERE name = ?", [name])
    if known is not None:
        return datetime.fromtimestamp(known / 1e6, UTC)
    session.insert("schedule_records", [{"name": name, "last_fired": now}])
    return now
