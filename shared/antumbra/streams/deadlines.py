"""Where unsealed operations wait in Redis. Ingest works on them, and an import can hurry them."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal, get_args

from antumbra.streams.bus import Bus
from antumbra.values import digest

Kind = Literal["events", "spans"]

DEADLINES = "antumbra:deadlines"

_HURRY = """
local waiting = 0
for i = 2, #KEYS do
  if redis.call('ZSCORE', KEYS[1], KEYS[i]) then
    if redis.call('EXISTS', KEYS[i]) == 1 and redis.call('HSETNX', KEYS[i], '_final', 1) == 1 then
      redis.call('HINCRBY', KEYS[i], '_changes', 1)
      redis.call('ZADD', KEYS[1], 0, KEYS[i])
    end
    waiting = waiting + 1
  end
end
return waiting
"""


def staging_key(kind: Kind, project: str, trace_id: str) -> str:
    return f"antumbra:staged:{kind}:{digest(project, trace_id)}"


def staging_keys(project: str, trace_id: str) -> list[str]:
    """Everywhere that a run of this id may wait."""
    return [staging_key(kind, project, trace_id) for kind in get_args(Kind)]


async def hurry(bus: Bus, project: str, trace_ids: Iterable[str]) -> int:
    """Declare that nothing more will come for these. Returns how many are still unsealed."""
    keys = (key for trace_id in trace_ids for key in staging_keys(project, trace_id))
    waiting = 0
    while chunk := list(islice(keys, 1000)):
        waiting += await bus.script(_HURRY, [DEADLINES, *chunk])
    return waiting
