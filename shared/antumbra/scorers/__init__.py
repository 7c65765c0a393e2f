"""Pure functions of a stored run: each gives a score, or the reason why there is none."""

from antumbra.scorers.built_in import BUILT_IN
from antumbra.scorers.context import Context, Scorer, Unmeasured, answer_of
from antumbra.scorers.registry import Scorers
from antumbra.scorers.writes import SAME_WRITES, same_writes

__all__ = [
    "BUILT_IN",
    "SAME_WRITES",
    "Context",
    "Scorer",
    "Scorers",
    "Unmeasured",
    "answer_of",
    "same_writes",
]
