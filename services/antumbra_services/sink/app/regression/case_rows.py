"""How cases are kept in DuckDB."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from antumbra.model import ToolCall
from antumbra.model.case import Case, RecordedCase
from antumbra_services.sink.app.runs import decode_run
from antumbra_services.sink.store.database import Row, Session, among, as_json

decode_case = msgspec.json.Decoder(Case).decode
_decode_calls = msgspec.json.Decoder(list[ToolCall]).decode


class Stored(Struct, frozen=True):
    case: RecordedCase
    # A person set `pinned` against the default.
    pin_chosen: bool = False


def recorded_case(row: Row) -> RecordedCase:
    return RecordedCase(
        **asdict(decode_case(row["body"])),
        recording=decode_run(row["recording"]) if row["recording"] else None,
        earlier=_decode_calls(row["earlier"] or "[]"),
    )


def without_recording(case: Case) -> Case:
    return Case(**{name: getattr(case, name) for name in Case.__struct_fields__})


def load_cases(session: Session, dataset_id: str, column: str, values: Sequence[str]) -> dict[str, Stored]:
    """By `id` or by `source_trace_id`."""
    rows = session.rows(
        f"SELECT {column} AS found, body, recording, earlier, pin_chosen FROM case_records "
        f"WHERE dataset_id = ? AND {column} IN {among(kind='VARCHAR')}",
        [dataset_id, as_json(values)],
    )
    return {row["found"]: Stored(recorded_case(row), row["pin_chosen"]) for row in rows}


def save_cases(session: Session, project: str, dataset_id: str, cases: Sequence[Stored]) -> None:
    """A case replaces the one with its id, and keeps that one's place."""
    ids = as_json([stored.case.id for stored in cases])
    last = session.value("SELECT max(position) FROM case_records WHERE dataset_id = ?", [dataset_id]) or 0
    replaced = (
        f"DELETE FROM case_records WHERE dataset_id = ? AND id IN {among(kind='VARCHAR')} "
        "RETURNING id, position"
    )
    places = dict(session.execute(replaced, [dataset_id, ids]))
    rows = [
        _row(stored)
        | {"project": project, "dataset_id": dataset_id, "position": places.get(stored.case.id, place)}
        for place, stored in enumerate(cases, last + 1)
    ]
    session.insert("case_records", rows)


def _row(stored: Stored) -> Row:
    case, recording = stored.case, stored.case.recording
    return {
        "id": case.id,
        "source_trace_id": case.source_trace_id,
        "operation_id": recording.operation_id if recording else None,
        "conversation_id": recording.conversation_id if recording else None,
        "pinned": case.pinned,
        "pin_chosen": stored.pin_chosen,
        "checks": case.checks,
        "body": as_json(without_recording(case)),
        "recording": as_json(recording) if recording else None,
        "earlier": as_json(case.earlier),
    }
