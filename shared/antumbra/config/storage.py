"""`[storage]`: what the sink keeps, and how much memory it may use."""

from typing import Annotated

from msgspec import Meta

from antumbra.config.section import Count, Section


class StorageConfig(Section, frozen=True, kw_only=True):
    memory_limit_mb: Count = 1024
    # Counted from when a run was stored. Without it, everything is kept.
    retention_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None
