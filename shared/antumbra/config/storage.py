"""`[storage]`: what the sink keeps, and how much memory it may use."""

from antumbra.config.section import Count, Section


class StorageConfig(Section, frozen=True, kw_only=True):
    memory_limit_mb: Count = 1024
