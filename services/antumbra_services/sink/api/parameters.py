"""Query parameters that several routes take."""

from antumbra_services.sink.app.paging import Paging


def provide_paging(limit: int = 100, cursor: str | None = None) -> Paging:
    return Paging(limit, cursor)
