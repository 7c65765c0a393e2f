"""Counts the spans of each trace across requests and replicas, so that none grows without bound."""

from collections.abc import Mapping, Sequence

from antumbra.events.schema import MAX_EVENTS
from antumbra.streams.bus import Argument, Bus
from antumbra.streams.deadlines import staging_key

# Ids are kept, and no mere count, because an exporter may send the same spans again.
_COUNT = """
local most, refused, at = tonumber(ARGV[1]), {}, 3
for i = 1, #KEYS do
  local size, over = redis.call('HLEN', KEYS[i]), {}
  for place = at + 1, at + ARGV[at] do
    if size < most then
      size = size + redis.call('HSETNX', KEYS[i], ARGV[place], 1)
    elseif redis.call('HEXISTS', KEYS[i], ARGV[place]) == 0 then
      over[#over + 1] = ARGV[place]
    end
  end
  redis.call('PEXPIRE', KEYS[i], ARGV[2])
  refused[i] = over
  at = at + ARGV[at] + 1
end
return refused
"""


async def past_the_limit(
    bus: Bus, project: str, span_ids: Mapping[str, Sequence[str]], keep_seconds: float
) -> list[set[str]]:
    """For each trace, the ids for which it has no room."""
    keys = [f"{staging_key('spans', project, trace_id)}:seen" for trace_id in span_ids]
    args: list[Argument] = [MAX_EVENTS, int(keep_seconds * 1000)]
    for ids in span_ids.values():
        args += [len(ids), *ids]
    return [{name.decode() for name in over} for over in await bus.script(_COUNT, keys, args)]
