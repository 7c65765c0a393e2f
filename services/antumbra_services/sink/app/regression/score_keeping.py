"""Stores the scores that a request brings, as far as the project's quota allows."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from antumbra.model import Score, Skipped
from antumbra.streams.messages import Scorecard
from antumbra_services.sink.app.scores import SCORE_COLUMNS, assessment_of
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session, among, as_json
from antumbra_services.sink.store.records import score_key, store_scores


class Scored(Struct):
    scores: list[Score] = []
    skipped: list[Skipped] = []

    def add(self, results: Sequence[Score | Skipped]) -> None:
        self.scores += [result for result in results if isinstance(result, Score)]
        self.skipped += [result for result in results if isinstance(result, Skipped)]


def stored_scores(session: Session, project: str, like: Sequence[Score | Skipped]) -> list[Score | None]:
    """For each, the stored score of the same run, scorer, version, settings and experiment."""
    keys = [score_key(project, one) for one in like]
    rows = session.rows(
        f"SELECT key, {SCORE_COLUMNS} FROM score_records WHERE key IN {among()}", [as_json(keys)]
    )
    stored = {row.pop("key").hex: assessment_of(row) for row in rows}
    return [found if isinstance(found := stored.get(key), Score) else None for key in keys]


async def within_quota(sink: Sink, project: str, results: Sequence[Score | Skipped]) -> list[Score | Skipped]:
    """Counts the scores against the quota. Those over it become skips."""
    if (quota := sink.context.quota) is None:
        return list(results)
    left = (await quota.take(project, sum(isinstance(result, Score) for result in results))).granted
    allowed = []
    for result in results:
        left -= isinstance(result, Score)
        allowed.append(
            over_quota(sink, project, result) if left < 0 and isinstance(result, Score) else result
        )
    return allowed


def over_quota(sink: Sink, project: str, result: Score | Skipped) -> Skipped:
    limit = sink.context.settings.quota_per_minute
    fields = {name: value for name, value in asdict(result).items() if name not in ("value", "reason")}
    reason = f"not stored: project {project!r} has used its quota of {limit} records a minute"
    return Skipped(**fields, reason=reason)


def keep(session: Session, project: str, results: Sequence[Score | Skipped]) -> None:
    """An experiment keeps its skips too, because they lower its coverage."""
    kept = [result for result in results if isinstance(result, Score) or result.experiment_id is not None]
    store_scores(session, [Scorecard(project, kept)])
