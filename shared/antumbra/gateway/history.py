"""Reads from earlier turns of the conversation that still hold."""

from collections.abc import Sequence

from antumbra.chat import as_messages, calls_in
from antumbra.config import ToolsConfig
from antumbra.gateway.matching import call_key
from antumbra.model import Run, ToolCall


def standing_reads(recording: Run, earlier: Sequence[ToolCall], tools: ToolsConfig) -> dict[bytes, ToolCall]:
    """The latest result of each read since the last write.

    The recording's own messages are trusted first, since they cannot have a turn missing. `earlier`
    holds the calls of stored turns, for agents whose history leaves the tool calls out.
    """
    calls = calls_in(as_messages(recording.input)) or [(call, True) for call in earlier]
    # Messages do not say which results were errors.
    errors = {call_key(call.name, call.arguments, tools): call.error for call in earlier}
    reads: dict[bytes, ToolCall] = {}
    for call, answered in calls:
        key = call_key(call.name, call.arguments, tools)
        if not tools.is_read(call.name):
            reads.clear()
        elif answered and errors.get(key) is None:
            reads[key] = call
    return reads
