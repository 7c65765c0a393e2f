"""Takes `Authorization` headers out of a span's text before it is queued. The full search is at sealing."""

from msgspec.structs import replace

from antumbra.redaction import Redactor
from antumbra.traces.raw import RawEvent, RawSpan
from antumbra.values import Json, parse_if_json


def mentions_authorization(encoded: bytes) -> bool:
    return b"uthorization" in encoded or b"Bearer " in encoded


def without_headers_in_text(span: RawSpan, redactor: Redactor) -> RawSpan:
    removed = set(span.redacted)

    def clean(value: Json) -> Json:
        if isinstance(value, dict):
            return {name: clean(item) for name, item in value.items()}
        if isinstance(value, list):
            return [clean(item) for item in value]
        if not isinstance(value, str) or not mentions_authorization(value.encode(errors="replace")):
            return value
        # As text, since a tool's schema would lose a property called `authorization` if read as a value.
        text = redactor.text(value, removed)
        still_readable = text == value or type(parse_if_json(text)) is type(parse_if_json(value))
        return text if still_readable else redactor.value(value, removed)

    return replace(
        span,
        attributes=clean(span.attributes),
        events=[RawEvent(event.name, clean(event.attributes)) for event in span.events],
        status_message=clean(span.status_message),
        redacted=sorted(removed),
    )
