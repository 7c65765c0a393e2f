"""Turns captured events into audit events without credentials, off the agent's thread."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from antumbra.events.schema import MAX_EVENT_BYTES
from antumbra.recorder.capture import Captured
from antumbra.redaction import Redactor
from antumbra.values import Json, as_text

_CONTENT = ("input", "output", "arguments", "result", "error", "metadata")


class Encoder:
    def __init__(self, redactor: Redactor, project: str | None) -> None:
        self._redactor = redactor
        self._project = project
        self._schemas: tuple[Sequence[Json], Json] = ([], [])

    def encode(self, batch: Sequence[Captured]) -> list[bytes]:
        """The events that can be sent. One that is too large or too deep is left out."""
        cleaned, encoded = [], []
        for captured in batch:
            try:
                cleaned.append((captured, self._clean(captured)))
            except Exception:
                continue
        # A second pass, since an event may repeat a secret that only a later one names.
        for captured, fields in cleaned:
            try:
                encoded.append(self._finish(captured, fields))
            except Exception:
                continue
        return [event for event in encoded if len(event) <= MAX_EVENT_BYTES]

    def _clean(self, captured: Captured) -> dict[str, Json]:
        removed = captured.operation.removed
        fields = {k: v for k, v in msgspec.json.decode(captured.fields).items() if v is not None}
        if (authorization := fields.pop("authorization", None)) is not None:
            # Never sent: it is read only to recognise its secrets where they come up again.
            self._redactor.value({"authorization": authorization}, removed)
        for name in _CONTENT:
            if name in fields:
                fields[name] = self._redactor.value(fields[name], removed)
        return fields

    def _finish(self, captured: Captured, fields: dict[str, Json]) -> bytes:
        operation = captured.operation
        if operation.removed:
            for name in fields.keys() & _CONTENT:
                fields[name] = self._redactor.echoes(fields[name], operation.removed)
        if captured.type == "operation.started":
            if not isinstance(fields.get("input"), list | dict):
                fields["input"] = as_text(fields.get("input"))
            if schemas := operation.schemas():
                fields["tools"] = self._clean_schemas(schemas)
        if self._project is not None:
            fields["project"] = self._project
        envelope = {
            "type": captured.type,
            "operationId": operation.operation_id,
            "seq": captured.seq,
            "timestamp": datetime.fromtimestamp(captured.at, UTC),
        }
        return msgspec.json.encode(envelope | fields)

    def _clean_schemas(self, schemas: Sequence[Json]) -> Json:
        # Nearly every operation has the schemas of the one before, and they are most of its text.
        if schemas != self._schemas[0]:
            self._schemas = (schemas, self._redactor.schema(list(schemas)))
        return self._schemas[1]
