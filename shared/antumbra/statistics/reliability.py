"""pass^k: the chance that k tries of one case all pass."""

import math
from collections import Counter

from antumbra.statistics.observations import Case

_LARGEST_K = 100


def is_pass_fail(cases: list[Case]) -> bool:
    return all(value in (0, 1) for case in cases for value in case.values)


def pass_k(cases: list[Case]) -> list[float]:
    """pass^1, pass^2 and so on; empty without repeats, or for a scorer that is not pass/fail.

    Every k is taken over the same cases, those with at least the median number of measured repeats.
    """
    tries = sorted(len(case.values) for case in cases if case.values)
    depth = tries[len(tries) // 2] if tries else 0
    if depth < 2 or not is_pass_fail(cases):
        return []
    tallies = Counter((len(case.values), case.values.count(1)) for case in cases if len(case.values) >= depth)
    return [
        math.fsum(count * (math.comb(wins, k) / math.comb(n, k)) for (n, wins), count in tallies.items())
        / tallies.total()
        for k in range(1, min(depth, _LARGEST_K) + 1)
    ]
