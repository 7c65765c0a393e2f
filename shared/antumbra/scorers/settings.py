"""The config keys of the built-in scorers, and their types."""

import sys
from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from antumbra.errors import InvalidInput
from antumbra.scorers.context import Unmeasured
from antumbra.values import Json, as_text, shorten

_AMOUNT = (Annotated[float, Meta(ge=0, le=sys.float_info.max)], "a number, 0 or more")
_TEXT = (str, "text")

SETTINGS: dict[str, tuple[Json, str]] = {
    "expected": (object, "any value"),
    "needle": (str | int | float, "text"),
    "case_sensitive": (bool, "true or false"),
    "max_ms": _AMOUNT,
    "max_cost": _AMOUNT,
    "max_tool_calls": (Annotated[int, Meta(ge=0)], "a whole number, 0 or more"),
    "span_kind": _TEXT,
    "span_name": _TEXT,
    "tool_name": _TEXT,
}


def setting(config: Mapping[str, Json], key: str) -> Json:
    """The value, or None if unset. A number may come as text, as `${VAR}` and sheets give it."""
    value = config.get(key)
    if value is None:
        return None
    kind, wanted = SETTINGS[key]
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        raise InvalidInput(f"config `{key}` must be {wanted}, not {shorten(as_text(value), 60)!r}") from None


def required(config: Mapping[str, Json], key: str) -> Json:
    value = setting(config, key)
    if value is None or value == "":
        raise Unmeasured(f"needs the config `{key}`")
    return value
