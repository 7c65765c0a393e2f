"""`[streams]`: how workers share the work on Redis."""

from typing import Annotated

from msgspec import Meta

from antumbra.config.section import Section


class StreamsConfig(Section, frozen=True, kw_only=True):
    # How long after a worker's death another takes over its entries.
    lease_seconds: Annotated[float, Meta(ge=0.5, le=55)] = 12.0
