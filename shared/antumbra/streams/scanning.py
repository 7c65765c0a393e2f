"""Reads a stream from outside its groups."""

from collections.abc import AsyncIterator

from antumbra.streams.bus import Bus
from antumbra.streams.dead_letters import Entry

_AT_ONCE = 200


async def entries_of(bus: Bus, stream: str) -> AsyncIterator[Entry]:
    """Oldest first. What is added meanwhile is left out, so a busy stream still has an end."""
    newest = await bus.redis.xrevrange(stream, count=1)
    start = b"-"
    while newest and (found := await bus.redis.xrange(stream, start, newest[0][0], count=_AT_ONCE)):
        for entry_id, fields in found:
            yield Entry(entry_id, fields)
        start = b"(" + found[-1][0]
