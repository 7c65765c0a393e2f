"""Turns OpenTelemetry spans, sent over OTLP or exported to a file, into runs."""

from antumbra.traces.build import build_run
from antumbra.traces.exports import EXPORT_FORMATS, spans_in
from antumbra.traces.otlp import decode_otlp
from antumbra.traces.raw import RawEvent, RawSpan, has_root, is_own_telemetry

__all__ = [
    "EXPORT_FORMATS",
    "RawEvent",
    "RawSpan",
    "build_run",
    "decode_otlp",
    "has_root",
    "is_own_telemetry",
    "spans_in",
]
