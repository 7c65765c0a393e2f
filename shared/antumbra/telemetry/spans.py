"""One trace for each operation, though workers take operations in batches.

An entry's `traceparent` field holds one W3C value for each run that its message is about, with spaces
between them. Only messages of scores and of omissions are about more than one.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, repeat
from types import MappingProxyType

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from antumbra.streams.messages import ProductionRun
from antumbra.streams.names import AUDIT
from antumbra.telemetry.subjects import Subject, subjects_of
from antumbra.telemetry.tracing import Delivery, Root, Tracing

_NO_PARENT = "-"
_W3C = TraceContextTextMapPropagator()

_open: ContextVar[Mapping[tuple[str, str], Span]] = ContextVar("open_spans", default=MappingProxyType({}))


class SpanTracing(Tracing):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def sealing(self, message: ProductionRun) -> Root:
        (subject,) = subjects_of(message)
        return _Root(self._start(AUDIT, "ingest", subject, parent=_NO_PARENT))

    @contextmanager
    def handling(self, stream: str, group: str, batch: Iterable[Delivery]) -> Iterator[None]:
        spans = []
        by_name: dict[tuple[str, str], Span] = {}
        for message, fields in batch:
            parents = chain(fields.get(b"traceparent", b"").decode("latin-1").split(), repeat(_NO_PARENT))
            for subject, parent in zip(subjects_of(message), parents, strict=False):
                spans.append(self._start(stream, group, subject, parent=parent))
                for name in subject.names:
                    by_name.setdefault(name, spans[-1])
        token = _open.set(by_name)
        try:
            yield
        except BaseException as error:
            for span in spans:  # The type alone, because a message may quote a recording.
                span.set_status(StatusCode.ERROR, type(error).__name__)
            raise
        finally:
            _open.reset(token)
            for span in spans:
                span.end()

    def traceparent(self, message: object) -> str:
        spans = _open.get()
        if not spans:
            return ""
        return " ".join(
            next((_traceparent(spans[name]) for name in subject.names if name in spans), _NO_PARENT)
            for subject in subjects_of(message)
        )

    def _start(self, stream: str, group: str, subject: Subject, *, parent: str) -> Span:
        where = {
            "messaging.system": "redis",
            "messaging.destination.name": stream,
            "messaging.consumer.group.name": group,
        }
        return self._tracer.start_span(
            f"{group} {stream.removeprefix('antumbra:')}",
            _W3C.extract({"traceparent": parent}, Context()),
            SpanKind.CONSUMER,
            where | subject.attributes,
        )


class _Root(Root):
    def __init__(self, span: Span) -> None:
        self._span = span
        self.traceparent = _traceparent(span)

    def end(self) -> None:
        self._span.end()


def _traceparent(span: Span) -> str:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, set_span_in_context(span, Context()))
    return carrier.get("traceparent", _NO_PARENT)
