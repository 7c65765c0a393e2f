"""Times as people write them: spans like `90s`, `24h` or `2w`, and moments without a zone."""

import re
from datetime import UTC, datetime, timedelta

from antumbra.errors import InvalidInput

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST = 100 * 365 * 86_400


def parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,10}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if match is None or not 0 < (seconds := float(match[1]) * _SECONDS[match[2]]) <= _LONGEST:
        raise InvalidInput(f"{text!r} is not a span of time; write it like 30m, 24h or 7d")
    return timedelta(seconds=seconds)


def zoned(moment: datetime) -> datetime:
    """A moment that names no zone is in UTC."""
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def retry_after_seconds(header: str) -> float | None:
    """`Retry-After` holds a number of seconds or a date. None if it holds neither."""
    from email.utils import parsedate_to_datetime

    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = (zoned(parsedate_to_datetime(header)) - datetime.now(UTC)).total_seconds()
        except ValueError:
            return None
    return seconds if seconds > 0 else 0.0
