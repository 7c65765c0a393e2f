"""Ties a score or a skip to the revision of the run that it speaks of."""

from antumbra.model import Run, Score, Skipped
from antumbra.values import Json


def score_of(
    run: Run,
    scorer_id: str,
    version: str,
    value: float,
    reason: str | None = None,
    config: dict[str, Json] | None = None,
) -> Score:
    return Score(
        trace_id=run.trace_id,
        scorer_id=scorer_id,
        scorer_version=version,
        config=config or {},
        revision=run.revision,
        value=value,
        reason=reason,
    )


def skip_of(
    run: Run, scorer_id: str, version: str, reason: str, config: dict[str, Json] | None = None
) -> Skipped:
    return Skipped(
        trace_id=run.trace_id,
        scorer_id=scorer_id,
        scorer_version=version,
        config=config or {},
        revision=run.revision,
        reason=reason,
    )
