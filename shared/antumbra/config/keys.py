"""`[keys.NAME]`: an API key."""

import re
from typing import Literal, TypeAlias

from antumbra.config.section import Section
from antumbra.model import ProjectName

Scope: TypeAlias = Literal["ingest", "read", "write", "admin"]

SHORTEST_KEY = 16


class KeyConfig(Section, frozen=True, kw_only=True):
    key: str
    scopes: list[Scope]
    # The one project that it opens. None opens them all.
    project: ProjectName | None = None

    def __post_init__(self) -> None:
        if len(self.secret) < SHORTEST_KEY:
            raise ValueError(f"`key` needs at least {SHORTEST_KEY} characters; try `openssl rand -hex 24`")
        if not re.fullmatch(r"[!-~]+", self.secret):
            raise ValueError("`key` may hold only visible ASCII characters, and no spaces")
        if not self.scopes:
            raise ValueError("`scopes` needs at least one of ingest, read, write and admin")

    def __repr__(self) -> str:
        return f"KeyConfig(scopes={self.scopes}, project={self.project!r})"

    @property
    def secret(self) -> str:
        """A secret that came from a file often ends in a newline."""
        return self.key.strip()

    def allows(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes
