"""`[keys.NAME]`: an API key."""

from antumbra.config.section import Section


class KeyConfig(Section, frozen=True, kw_only=True):
    key: str
