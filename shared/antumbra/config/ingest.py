"""`[ingest]`: how long the ingest worker waits for the rest of an operation."""

from antumbra.config.section import Positive, Section


class IngestConfig(Section, frozen=True, kw_only=True):
    # Silence after which an unfinished operation or trace is stored as incomplete.
    incomplete_after_seconds: Positive = 600.0
    # Silence after which a trace is stored. One without its root stays provisional for the longer wait.
    trace_quiet_seconds: Positive = 2.0
    # How long after sealing a late event or span still makes a new revision.
    late_seconds: Positive = 3600.0
