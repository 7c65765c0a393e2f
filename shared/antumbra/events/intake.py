"""Turns the bytes of one event into an event without credentials."""

from antumbra.events.schema import (
    Event,
    LlmCalled,
    OperationCompleted,
    OperationStarted,
    StepRecorded,
    ToolCalled,
    decode_event,
)
from antumbra.redaction import Redactor
from antumbra.redaction.shapes import has_hint


def read_event(data: bytes, redactor: Redactor) -> Event:
    """Validate and redact. Most events hold no hint of a credential, and are not walked at all."""
    event = decode_event(data)
    has_content = not isinstance(event, LlmCalled) or event.error is not None
    if has_content and has_hint(data):
        _redact(event, redactor)
    return event


def _redact(event: Event, redactor: Redactor) -> None:
    removed = set(event.redacted)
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
    event.redacted = sorted(removed)
