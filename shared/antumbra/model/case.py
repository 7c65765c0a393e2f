"""A case of a dataset: an input, what is expected of it, and the recording that answers its tool calls."""

from msgspec import Struct

from antumbra.model.run import Run, ToolCall
from antumbra.model.simulation import Call
from antumbra.values import Json


class Case(Struct, frozen=True, kw_only=True):
    id: str
    input: Json
    expected: Json = None
    # An empty list expects that nothing is written; None expects nothing.
    expected_writes: list[Call] | None = None
    scorers: list[str] = []
    config: dict[str, Json] = {}
    source_trace_id: str | None = None
    pinned: bool = False
    metadata: dict[str, Json] = {}

    @property
    def checks(self) -> list[str]:
        """The scorers that say whether its expectations are met."""
        of_answer = self.scorers or (["exact_match"] if self.expected is not None else [])
        of_writes = ["same_writes"] if self.expected_writes is not None else []
        return list(dict.fromkeys(of_answer + of_writes))


class RecordedCase(Case, frozen=True, kw_only=True):
    """A case as an export holds it. One that was typed, or came from a sheet, has no recording."""

    recording: Run | None = None
    # The tool calls of the conversation's earlier turns.
    earlier: list[ToolCall] = []
