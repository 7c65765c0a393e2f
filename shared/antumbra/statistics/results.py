"""The comparison of two versions, as the API serves it. What was not measured is None."""

from msgspec import Struct

from antumbra.statistics.significance import Method
from antumbra.statistics.verdict import Verdict


class ScorerComparison(Struct, frozen=True, kw_only=True):
    scorer_id: str
    scorer_version: str | None
    # Repeats of a case count once, with their mean.
    baseline_mean: float | None
    baseline_n: int
    candidate_mean: float | None
    candidate_n: int
    delta: float | None
    decidable: bool
    regressed: bool
    verdict: Verdict
    # Why the verdict is `undecided`.
    reason: str | None
    method: Method | None = None
    # What the test and the interval are about. It is `delta` unless some cases are on one side only.
    tested_delta: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    pairs: int
    coverage: float | None
    # The commonest reasons for a missing score, with their counts.
    unmeasured: dict[str, int]
    # Case ids, or operation ids where there is no case; the largest change first.
    worse_cases: list[str]
    better_cases: list[str]
    # pass^1, pass^2 and so on.
    baseline_pass_k: list[float]
    candidate_pass_k: list[float]


class Comparison(Struct, frozen=True, kw_only=True):
    regressed: bool
    decidable: bool
    # The first that any row has: worse, better, no_clear_change, undecided.
    verdict: Verdict
    # The lowest of any row, so that cheap scorers cannot hide a judge outage.
    coverage: float | None
    scorers: list[ScorerComparison]
