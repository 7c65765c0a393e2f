"""What the agent's thread does for an event: it freezes the values, and no more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from antumbra.errors import ToolError
from antumbra.values import Json, to_json

_encoder = msgspec.json.Encoder(enc_hook=to_json)


@dataclass(slots=True)
class Origin:
    """What the events of one operation share. Only the background thread touches `removed`."""

    operation_id: str
    schemas: Callable[[], Sequence[Json]]
    removed: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Captured:
    """An event before redaction. `fields` is a JSON object, and `at` is in seconds since the epoch."""

    operation: Origin
    type: str
    seq: int
    at: float
    fields: bytes


def freeze(value: object) -> msgspec.Raw | None:
    """The value as it is now, safe from later changes; None if JSON cannot hold it."""
    try:
        try:
            return msgspec.Raw(_encoder.encode(value))
        except Exception:
            # The slow way copes with odd keys and half an emoji.
            return msgspec.Raw(_encoder.encode(_plain(value)))
    except Exception:
        return None


def _plain(value: object) -> Json:
    # Fields that were frozen earlier sit at the top level, and `to_json` does not know them.
    if isinstance(value, dict) and any(isinstance(item, msgspec.Raw) for item in value.values()):
        return {k: item if isinstance(item, msgspec.Raw) else to_json(item) for k, item in value.items()}
    return to_json(value)


def describe(error: BaseException | None) -> str | None:
    """`KeyError: 'A1'`. A `ToolError` is its message alone, as the gateway gives it back."""
    if error is None:
        return None
    name = type(error).__name__
    try:
        message = str(error)
    except Exception:
        return name
    if not message:
        return name
    return message if type(error) is ToolError else f"{name}: {message}"
