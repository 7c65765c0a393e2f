"""Adding, listing, editing and deleting the cases of a dataset."""

from collections import Counter
from collections.abc import Sequence
from uuid import uuid4

from msgspec import UNSET
from msgspec.structs import replace

from antumbra.errors import InvalidInput, NotFound
from antumbra.model.case import Case, RecordedCase
from antumbra_services.sink.app.paging import Page, Paging, Where
from antumbra_services.sink.app.regression.capture import case_of
from antumbra_services.sink.app.regression.case_rows import (
    Stored,
    decode_case,
    load_cases,
    recorded_case,
    save_cases,
    without_recording,
)
from antumbra_services.sink.app.regression.datasets import dataset_row
from antumbra_services.sink.app.regression.editing import (
    CaseEdit,
    NewCase,
    edited,
    redacted_call,
    redacted_run,
)
from antumbra_services.sink.app.regression.recordings import deleted_traces, earlier_calls, find_runs
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session

MAX_CASES_AT_ONCE = 10_000


async def add_cases(sink: Sink, project: str, dataset: str, drafts: Sequence[NewCase]) -> list[Case]:
    """All or none. A draft with a stored case's id or source updates it, so an import can be repeated."""
    if len(drafts) > MAX_CASES_AT_ONCE:
        raise InvalidInput(f"one request may add at most {MAX_CASES_AT_ONCE:,} cases")

    def add(session: Session) -> list[Case]:
        dataset_id = dataset_row(session, project, dataset)["id"]
        by_id = load_cases(session, dataset_id, "id", [str(d.id) for d in drafts if d.id is not None])
        sources = [d.source_trace_id for d in drafts if d.id is None and d.source_trace_id]
        by_source = load_cases(session, dataset_id, "source_trace_id", sources)
        deleted = deleted_traces(session, project, [d.recording.trace_id for d in drafts if d.recording])
        cases = []
        for number, draft in enumerate(drafts, 1):
            known = (
                by_source.get(draft.source_trace_id or "") if draft.id is None else by_id.get(str(draft.id))
            )
            try:
                if draft.recording and draft.recording.trace_id in deleted:
                    raise InvalidInput("its operation was deleted from this project; leave the case out")
                cases.append(_drafted(sink, session, project, draft, known))
            except InvalidInput as error:
                raise InvalidInput(f"case {draft.id or number}: {error}") from None
        if twice := [name for name, times in Counter(one.case.id for one in cases).items() if times > 1]:
            raise InvalidInput(f"two cases have the id {twice[0]!r}")
        save_cases(session, project, dataset_id, cases)
        return [without_recording(stored.case) for stored in cases]

    return await sink.db.write(add)


async def list_cases(
    sink: Sink,
    project: str,
    dataset: str,
    paging: Paging,
    *,
    pinned: bool | None = None,
    recordings: bool = False,
) -> Page[Case]:
    """In the order in which they were added."""
    after = paging.cursor or "0"
    if not (after.isdecimal() and len(after) < 18):
        raise InvalidInput("cursor must be the next_cursor of an earlier page")

    def read(session: Session) -> Page[Case]:
        dataset_id = dataset_row(session, project, dataset)["id"]
        where = Where(project).add("dataset_id = ?", dataset_id).add("pinned = ?", pinned)
        total = session.value(f"SELECT count(*) FROM case_records WHERE {where}", where.values)
        rows = session.rows(
            f"SELECT position, body {', recording, earlier' * recordings} FROM case_records "
            f"WHERE {where} AND position > ? ORDER BY position LIMIT {paging.limit + 1}",
            [*where.values, int(after)],
        )
        shown = rows[: paging.limit]
        cases = [recorded_case(row) if recordings else decode_case(row["body"]) for row in shown]
        return Page(cases, total, str(shown[-1]["position"]) if len(rows) > len(shown) else None)

    return await sink.db.read(read)


async def get_case(sink: Sink, project: str, dataset: str, case_id: str) -> RecordedCase:
    return await sink.db.read(lambda session: _stored(session, project, dataset, case_id)[1].case)


async def edit_case(sink: Sink, project: str, dataset: str, case_id: str, edit: CaseEdit) -> Case:
    def change(session: Session) -> Case:
        dataset_id, stored = _stored(session, project, dataset, case_id)
        stored = edited(sink, stored, edit)
        save_cases(session, project, dataset_id, [stored])
        return without_recording(stored.case)

    return await sink.db.write(change)


async def delete_case(sink: Sink, project: str, dataset: str, case_id: str) -> None:
    def delete(session: Session) -> None:
        dataset_id, _ = _stored(session, project, dataset, case_id)
        session.execute("DELETE FROM case_records WHERE dataset_id = ? AND id = ?", [dataset_id, case_id])

    await sink.db.write(delete)


def _stored(session: Session, project: str, dataset: str, case_id: str) -> tuple[str, Stored]:
    row = dataset_row(session, project, dataset)
    if (stored := load_cases(session, row["id"], "id", [case_id]).get(case_id)) is None:
        raise NotFound(f"dataset {row['name']!r} has no case {case_id!r}")
    return row["id"], stored


def _drafted(sink: Sink, session: Session, project: str, draft: NewCase, known: Stored | None) -> Stored:
    case = known.case if known else RecordedCase(id=uuid4().hex[:12], input=None)
    source = draft.source_trace_id
    if draft.recording is not None:
        redactor = sink.context.redactor
        recording = replace(redacted_run(draft.recording, redactor), project=project)
        earlier = [redacted_call(call, redactor) for call in draft.earlier]
        case = replace(case, recording=recording, earlier=earlier, input=recording.input)
    elif source and not known and (run := find_runs(session, project, [source]).get(source)):
        case = case_of(run, earlier_calls(session, project, [run])[0])
    if draft.id is not None:
        case = replace(case, id=str(draft.id))
    case = replace(case, source_trace_id=case.source_trace_id or source)
    if draft.input is UNSET and case.input is None and case.recording is None:
        raise InvalidInput("a case needs an `input`, or the `source_trace_id` of a stored run")
    if draft.input is None and case.recording is not None:  # A trace may lack its input.
        draft = replace(draft, input=UNSET)
    chosen = bool(known and known.pin_chosen)
    stored = edited(sink, Stored(case, chosen), draft)
    # An export says `pinned: false` of production's own output too, where nobody chose it.
    return replace(stored, pin_chosen=chosen) if draft.recording and draft.pinned is False else stored
