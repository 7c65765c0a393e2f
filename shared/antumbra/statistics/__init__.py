"""Says whether a version is worse than another. For a live report, see `statistics.sequential`."""

from antumbra.statistics.comparison import compare
from antumbra.statistics.observations import Observation
from antumbra.statistics.results import Comparison, ScorerComparison
from antumbra.statistics.verdict import Verdict

__all__ = ["Comparison", "Observation", "ScorerComparison", "Verdict", "compare"]
