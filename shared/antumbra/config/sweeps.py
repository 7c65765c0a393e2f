"""`[sweeps.NAME]`: a sweep that runs on a schedule."""

from antumbra.config.section import Count, Section


class SweepConfig(Section, frozen=True, kw_only=True):
    cron: str
    candidate: str
    timezone: str = "UTC"
    dataset: str | None = None
    last: str | None = None
    sample: Count | None = None

    def __post_init__(self) -> None:
        if (self.dataset is None) == (self.last is None):
            raise ValueError("a sweep needs exactly one of `dataset` and `last`")
