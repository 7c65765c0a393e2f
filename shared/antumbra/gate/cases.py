"""Whether a candidate met one case's expectations."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from antumbra.statistics import Observation

_PASS_MARK = 0.5


class CaseResult(Struct, frozen=True):
    case_id: str
    pinned: bool
    status: Literal["passed", "failed", "unmeasured", "no_expectation"]
    reason: str | None = None


def check_case(case_id: str, expectations: Sequence[Observation], *, pinned: bool) -> CaseResult:
    """`expectations` are the candidate's scores, in every repeat, by the scorers that check this case.

    One failed repeat fails the case. Give a value of None for an expectation that was never scored.
    """
    if not expectations:
        return CaseResult(case_id, pinned, "no_expectation", "the case has no expectation")
    if failed := [one for one in expectations if one.measured is not None and one.measured < _PASS_MARK]:
        return CaseResult(case_id, pinned, "failed", _explain(failed, "failed"))
    if unmeasured := [one for one in expectations if one.measured is None]:
        return CaseResult(case_id, pinned, "unmeasured", _explain(unmeasured, "was not measured"))
    return CaseResult(case_id, pinned, "passed")


def _explain(observations: list[Observation], what: str) -> str:
    reasons = {one.scorer_id: f" ({one.reason})" if one.reason else "" for one in observations}
    return "; ".join(f"{scorer_id} {what}{reason}" for scorer_id, reason in sorted(reasons.items()))
