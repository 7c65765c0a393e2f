"""Outcomes by the time of the operation."""

from datetime import UTC, datetime

from antumbra.model import OUTCOMES
from antumbra_services.sink.app.report.shape import Period

_MOST_PERIODS = 48
_HOUR, _DAY = 3600, 86_400
_STEPS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)


def step_for(seconds: float) -> int:
    return next((step for step in _STEPS if seconds / step < _MOST_PERIODS), _STEPS[-1])


def timeline(counts: dict[tuple[str, str], list[float]], step: int) -> list[Period]:
    """Quiet periods are kept. A replay of a far older operation makes the periods longer."""
    starts = [int(start) for _, start in counts]
    if not starts:
        return []
    step *= (max(starts) - min(starts)) // step // _MOST_PERIODS + 1
    periods = [
        Period(datetime.fromtimestamp(start, UTC), step, dict.fromkeys(OUTCOMES, 0))
        for start in range(min(starts), max(starts) + 1, step)
    ]
    first = min(starts)
    for (outcome, start), (count,) in counts.items():
        periods[(int(start) - first) // step].outcomes[outcome] += int(count)
    return periods
