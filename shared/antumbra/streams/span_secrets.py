"""Keeps credential-named attributes out of Redis. Searching all of a span's text waits for sealing."""

from functools import lru_cache

from msgspec.structs import replace

from antumbra.redaction import Redactor
from antumbra.redaction.names import ANY_SECRET, is_headers
from antumbra.traces import RawEvent, RawSpan
from antumbra.traces.storing import Storing
from antumbra.values import Json

_probe = Redactor(b"")


def without_credentials(span: RawSpan, redactor: Redactor) -> RawSpan:
    groups = [span.attributes, span.resource, *(event.attributes for event in span.events)]
    if not any(any(map(_may_hold_credential, group)) for group in groups):
        return span
    storing = Storing(redactor)
    attributes, resource, *of_events = [_stripped(group, storing) for group in groups]
    return replace(
        span,
        attributes=attributes,
        resource=resource,
        redacted=sorted({*span.redacted, *storing.removed}),
        events=[RawEvent(event.name, clean) for event, clean in zip(span.events, of_events, strict=True)],
    )


def stripped_throughout(value: Json, storing: Storing) -> Json:
    """For data that may be no valid span: every object in it is taken for attributes."""
    if isinstance(value, list):
        return [stripped_throughout(item, storing) for item in value]
    if isinstance(value, dict):
        return {name: stripped_throughout(item, storing) for name, item in _stripped(value, storing).items()}
    return value


def _stripped(attributes: dict[str, Json], storing: Storing) -> dict[str, Json]:
    return {
        name: storing.attribute(name, value) if _may_hold_credential(name) else value
        for name, value in attributes.items()
    }


@lru_cache(maxsize=8192)
def _may_hold_credential(name: str) -> bool:
    return is_headers(name) or Storing(_probe).attribute(name, ANY_SECRET) != ANY_SECRET
