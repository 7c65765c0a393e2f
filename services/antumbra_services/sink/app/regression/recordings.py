"""Stored runs, many at a time."""

from collections import defaultdict
from collections.abc import Sequence

from antumbra.model import Run, ToolCall
from antumbra_services.sink.app.runs import calls_before, decode_run, find_run
from antumbra_services.sink.store.database import Session, among, as_json
from antumbra_services.sink.store.records import run_key


def find_runs(session: Session, project: str, trace_ids: Sequence[str]) -> dict[str, Run]:
    """By the id that was asked for, in that order. An unknown id is left out."""
    keys = as_json([run_key(project, trace_id) for trace_id in trace_ids])
    bodies = dict(session.execute(f"SELECT trace_id, body FROM run_records WHERE key IN {among()}", [keys]))
    found = {
        trace_id: decode_run(bodies[trace_id]) if trace_id in bodies else find_run(session, project, trace_id)
        for trace_id in dict.fromkeys(trace_ids)
    }
    return {trace_id: run for trace_id, run in found.items() if run is not None}


def deleted_traces(session: Session, project: str, trace_ids: Sequence[str]) -> set[str]:
    """Those that were deleted on request. Nothing about them is stored again."""
    keys = {run_key(project, trace_id): trace_id for trace_id in trace_ids}
    found = session.execute(f"SELECT key FROM deletion_records WHERE key IN {among()}", [as_json(list(keys))])
    return {keys[key.hex] for (key,) in found}


def earlier_calls(session: Session, project: str, runs: Sequence[Run]) -> list[list[ToolCall]]:
    """For each run, the tool calls of its conversation's earlier turns."""
    conversations: defaultdict[str | None, list[Run]] = defaultdict(list)
    if wanted := {run.conversation_id for run in runs} - {None}:
        for conversation_id, body in session.execute(
            "SELECT conversation_id, body FROM run_records WHERE project = ? AND candidate IS NULL "
            f"AND conversation_id IN {among(kind='VARCHAR')} ORDER BY started_at, rowid",
            [project, as_json(wanted)],
        ):
            conversations[conversation_id].append(decode_run(body))
    return [calls_before(run, conversations[run.conversation_id]) for run in runs]
