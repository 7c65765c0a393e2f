"""A ceiling for each minute, shared by every worker through Redis."""

from msgspec import Struct

from antumbra.streams.bus import Bus

_TAKE = """
local used = tonumber(redis.call('GET', KEYS[1]) or 0)
local granted = math.max(0, math.min(tonumber(ARGV[2]), tonumber(ARGV[1]) - used))
if granted > 0 then
  redis.call('INCRBY', KEYS[1], granted)
  if used == 0 then redis.call('PEXPIRE', KEYS[1], 60000) end
end
return {granted, math.max(0, tonumber(ARGV[1]) - used - granted), redis.call('PTTL', KEYS[1])}
"""


class Grant(Struct, frozen=True):
    granted: int
    left: int
    renews_in_seconds: float


class Allowance:
    """Each name's minute starts with its first use."""

    def __init__(self, bus: Bus, kind: str, per_minute: int) -> None:
        self.per_minute = per_minute
        self._bus = bus
        self._kind = kind

    async def take(self, name: str, count: int) -> Grant:
        """As much of `count` as is left. Taking 0 only looks."""
        key = f"antumbra:{self._kind}:{name}"
        granted, left, milliseconds = await self._bus.script(_TAKE, [key], [self.per_minute, count])
        return Grant(granted, left, max(milliseconds, 0) / 1000)
