"""Turns the bytes of one event into an event without credentials."""

from msgspec.structs import replace

from antumbra.events.schema import (
    Event,
    LlmCalled,
    OperationCompleted,
    OperationStarted,
    StepRecorded,
    ToolCalled,
    decode_event,
)
from antumbra.redaction import Redactor, Removed
from antumbra.redaction.shapes import has_hint

_CONTENT = frozenset({"input", "metadata", "tools", "arguments", "result", "output", "error"})


def read_event(data: bytes, redactor: Redactor, secrets: dict[str, set[bytes]] | None = None) -> Event:
    """Validate and redact. Most events hold no hint of a credential, and are not walked at all.

    `secrets` gathers what was taken out, by operation.
    """
    event = decode_event(data)
    has_content = not isinstance(event, LlmCalled) or event.error is not None
    if has_content and has_hint(data):
        removed = Removed()
        _redact(event, redactor, removed)
        if secrets is not None and removed:
            secrets.setdefault(event.operation_id, set()).update(removed.words)
    return event


def without_echoes(event: Event, redactor: Redactor, removed: set[str]) -> Event:
    fields = _CONTENT.intersection(event.__struct_fields__)
    return replace(event, **{name: redactor.echoes(getattr(event, name), removed) for name in fields})


def _redact(event: Event, redactor: Redactor, removed: set[str]) -> None:
    if isinstance(event, OperationStarted):
        redactor.value({"authorization": event.authorization}, removed)
        event.authorization = None
        event.input = redactor.value(event.input, removed)
        event.metadata = redactor.value(event.metadata, removed)
        event.tools = redactor.schema(event.tools)
    else:
        event.error = redactor.value(event.error, removed)
    if isinstance(event, ToolCalled):
        event.arguments = redactor.value(event.arguments, removed)
        event.result = redactor.value(event.result, removed)
    if isinstance(event, StepRecorded):
        event.input = redactor.value(event.input, removed)
    if isinstance(event, StepRecorded | OperationCompleted):
        event.output = redactor.value(event.output, removed)
    event.redacted = sorted(removed.union(event.redacted))
