"""Turns captured events into audit events without credentials, off the agent's thread."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from antumbra.errors import InvalidInput
from antumbra.events.intake import read_event, without_echoes
from antumbra.events.schema import Event, OperationStarted
from antumbra.model import DEFAULT_PROJECT
from antumbra.recorder.capture import Captured, Origin
from antumbra.redaction import Redactor
from antumbra.values import Json


class Encoder:
    def __init__(self, redactor: Redactor, project: str | None) -> None:
        self._redactor = redactor
        self._project = project or DEFAULT_PROJECT
        self._schemas: tuple[Sequence[Json], Json] = ([], None)

    def encode(self, batch: Sequence[Captured]) -> tuple[list[bytes], list[str]]:
        """The events that can be sent, and a reason for each that cannot."""
        events, encoded, refusals = [], [], []
        for captured in batch:
            try:
                events.append((self._read(captured), captured.operation))
            except Exception as error:
                refusals.append(_reason(error))
        # A second pass, since an event may repeat a secret that only a later one names.
        for event, operation in events:
            try:
                encoded.append(self._finish(event, operation))
            except Exception as error:
                refusals.append(_reason(error))
        return encoded, refusals

    def _read(self, captured: Captured) -> Event:
        """Checks and redacts just as ingest does, which also discards `authorization`."""
        envelope = {
            "type": captured.type,
            "operationId": captured.operation.operation_id,
            "seq": captured.seq,
            "timestamp": datetime.fromtimestamp(captured.at, UTC),
            "project": self._project,
        }
        event = read_event(msgspec.json.encode(envelope)[:-1] + b"," + captured.fields[1:], self._redactor)
        captured.operation.removed.update(event.redacted)
        return event

    def _finish(self, event: Event, operation: Origin) -> bytes:
        # Ingest may have another key, and then cannot recognise these secrets itself.
        if operation.removed:
            event = without_echoes(event, self._redactor, operation.removed)
        if isinstance(event, OperationStarted):
            event.tools = self._clean_schemas(operation.schemas())
        return msgspec.json.encode(event)

    def _clean_schemas(self, schemas: Sequence[Json]) -> Json:
        # Nearly every operation has the schemas of the one before, and they are most of its text.
        if schemas != self._schemas[0]:
            self._schemas = (schemas, self._redactor.schema(list(schemas)))
        return self._schemas[1]


def _reason(error: Exception) -> str:
    """Only our own errors are known not to quote the event."""
    return str(error) if isinstance(error, InvalidInput) else f"encoding raised {type(error).__name__}"
