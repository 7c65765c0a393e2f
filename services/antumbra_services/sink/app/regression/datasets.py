"""Datasets: named lists of cases. A dataset is found by its id or its name."""

from datetime import UTC, datetime
from uuid import uuid4

from msgspec import Struct

from antumbra.errors import InvalidInput, NotFound
from antumbra_services.sink.app.paging import Page, Paging, Where, page_of
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Row, Session

_COLUMNS = "id, name, description, created_at"
_LONGEST_NAME = 200


class Dataset(Struct, kw_only=True):
    id: str
    name: str
    description: str | None
    created_at: datetime
    cases: int
    pinned: int
    without_expectation: int


async def create_dataset(sink: Sink, project: str, name: str, description: str | None = None) -> Dataset:
    """A name that is taken gives the dataset that has it, so a script can be run again."""
    name = clean_name(name)

    def create(session: Session) -> Dataset:
        if not _find(session, project, name):
            key = str(uuid4())
            row = {"key": key, "id": key, "project": project, "name": name, "description": description}
            session.insert("dataset_records", [row | {"created_at": datetime.now(UTC)}])
        return _counted(session, _find(session, project, name))[0]

    return await sink.db.write(create)


async def list_datasets(sink: Sink, project: str, paging: Paging, name: str | None = None) -> Page[Dataset]:
    def read(session: Session) -> Page[Dataset]:
        where = Where(project).add("? IN (id, name)", name)
        page = page_of(session, "dataset_records", _COLUMNS, where, "created_at", paging)
        return Page(_counted(session, page.items), page.total, page.next_cursor)

    return await sink.db.read(read)


async def get_dataset(sink: Sink, project: str, dataset: str) -> Dataset:
    return await sink.db.read(lambda session: _counted(session, [dataset_row(session, project, dataset)])[0])


async def delete_dataset(sink: Sink, project: str, dataset: str) -> None:
    """Its sweeps and their scores stay."""

    def delete(session: Session) -> None:
        dataset_id = dataset_row(session, project, dataset)["id"]
        session.execute("DELETE FROM case_records WHERE dataset_id = ?", [dataset_id])
        session.execute("DELETE FROM dataset_records WHERE id = ?", [dataset_id])

    await sink.db.write(delete)


def dataset_row(session: Session, project: str, dataset: str) -> Row:
    if not (found := _find(session, project, dataset)):
        raise NotFound(f"no dataset has the id or name {dataset!r} in project {project!r}")
    return found[0]


def clean_name(name: str) -> str:
    if not 1 <= len(name := name.strip()) <= _LONGEST_NAME:
        raise InvalidInput(f"`name` must have from 1 to {_LONGEST_NAME} characters")
    return name


def _find(session: Session, project: str, dataset: str) -> list[Row]:
    return session.rows(
        f"SELECT {_COLUMNS} FROM dataset_records WHERE project = ? AND ? IN (id, name)", [project, dataset]
    )


def _counted(session: Session, rows: list[Row]) -> list[Dataset]:
    counts = (
        "SELECT count(*) AS cases, count(*) FILTER (pinned) AS pinned, "
        "count(*) FILTER (len(checks) = 0) AS without_expectation FROM case_records WHERE dataset_id = ?"
    )
    return [Dataset(**row, **session.rows(counts, [row["id"]])[0]) for row in rows]
