"""What each request needs. A route that is not listed here needs `read` to look and `write` to act."""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from antumbra.config.keys import Scope

# The project to which the key of the current request is bound.
bound_project: ContextVar[str | None] = ContextVar("bound_project", default=None)


@dataclass(frozen=True, slots=True)
class Need:
    scope: Scope
    # The route reaches every project, so a key that is bound to one cannot use it.
    all_projects: bool = False


_LOOKING = ("GET", "HEAD", "OPTIONS")

# Matched against "METHOD path"; the first wins. Without /v1/api, a rule also covers the page of that name.
_RULES = [
    (re.compile(pattern, re.DOTALL), need)
    for pattern, need in [
        (r"(GET|HEAD) /(healthz|readyz|favicon\.ico|static/.*)", None),
        (r"\S+ /(login|logout)", None),
        (r"\S+ /v1/(events|traces|api/imports/(spans|settle))", Need("ingest")),
        (r"POST /v1/api/imports/summary", Need("read")),
        (r"\S+ (/v1/api)?/(query|export|backup|dead-letters).*", Need("admin", all_projects=True)),
        (r"DELETE (/v1/api)?/traces/.*", Need("admin")),
        (r"POST (/v1/api)?/candidates/.*/(pause|resume)", Need("write", all_projects=True)),
        (r"GET /metrics", Need("read", all_projects=True)),
    ]
]


def need_of(method: str, path: str) -> Need | None:
    """None where no key is needed. `path` must be normalised as the router does it."""
    request = f"{method} {path}"
    for pattern, need in _RULES:
        if pattern.fullmatch(request):
            return need
    return Need("read" if method in _LOOKING else "write")


def visible_projects(projects: Iterable[str]) -> list[str]:
    """Those that the current request may know of."""
    bound = bound_project.get()
    return [project for project in projects if bound in (None, project)]
