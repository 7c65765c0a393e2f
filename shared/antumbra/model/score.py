"""What a scorer says of a run: a number, or the reason why there is none."""

from msgspec import Struct

from antumbra.values import Json


class _Assessment(Struct, frozen=True, kw_only=True, tag_field="kind"):
    trace_id: str | None
    scorer_id: str
    scorer_version: str
    # The part of the configuration that this scorer read.
    config: dict[str, Json] = {}
    revision: int = 1
    experiment_id: str | None = None
    case_id: str | None = None
    repeat: int | None = None


class Score(_Assessment, frozen=True, kw_only=True, tag="score"):
    value: float
    reason: str | None = None


class Skipped(_Assessment, frozen=True, kw_only=True, tag="skip"):
    reason: str
