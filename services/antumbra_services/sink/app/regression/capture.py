"""Turns stored runs into cases."""

import re
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from antumbra.config import ToolsConfig
from antumbra.diff import calls_to_compare
from antumbra.errors import InvalidInput
from antumbra.model import Run, ToolCall
from antumbra.model.case import RecordedCase
from antumbra.values import digest
from antumbra_services.sink.app.regression.case_rows import Stored, load_cases, save_cases
from antumbra_services.sink.app.regression.datasets import dataset_row
from antumbra_services.sink.app.regression.editing import CaseEdit, edited
from antumbra_services.sink.app.regression.recordings import earlier_calls, find_runs
from antumbra_services.sink.app.sink import Sink
from antumbra_services.sink.store.database import Session

_FIT_FOR_A_PATH = re.compile(r"\w[\w.:-]{0,127}", re.ASCII)


class CaptureRequest(CaseEdit, kw_only=True):
    """The fields of an edit, such as `expected`, apply to every run that it names."""

    trace_ids: Annotated[list[str], Meta(min_length=1, max_length=10_000)]
    use_output_as_expected: bool = False


class Captured(Struct):
    # Cases that were added. A run that the dataset already has adds none.
    captured: int
    requested: int
    missing: list[str]
    # Of every run that was found, new or not.
    case_ids: list[str]


async def capture(sink: Sink, project: str, dataset: str, request: CaptureRequest) -> Captured:
    def work(session: Session) -> Captured:
        dataset_id = dataset_row(session, project, dataset)["id"]
        found = find_runs(session, project, request.trace_ids)
        runs = list({run.trace_id: run for run in found.values()}.values())
        known = load_cases(session, dataset_id, "source_trace_id", [run.trace_id for run in runs])
        taken = load_cases(session, dataset_id, "id", [run.trace_id for run in runs])
        cases = []
        for run, earlier in zip(runs, earlier_calls(session, project, runs), strict=True):
            fresh = case_of(run, earlier, id_taken=run.trace_id in taken)
            stored = known.get(run.trace_id) or Stored(fresh)
            if request.use_output_as_expected and not stored.case.checks:
                stored = replace(stored, case=_expecting_production(stored.case, run, sink.config.tools))
            cases.append(edited(sink, stored, request))
        save_cases(session, project, dataset_id, cases)
        missing = [trace_id for trace_id in dict.fromkeys(request.trace_ids) if trace_id not in found]
        return Captured(len(runs) - len(known), len(request.trace_ids), missing, [s.case.id for s in cases])

    return await sink.db.write(work)


def case_of(run: Run, earlier: list[ToolCall], *, id_taken: bool = False) -> RecordedCase:
    """It goes by the run's id where it can, so that a failing gate names the incident."""
    if run.candidate is not None:
        raise InvalidInput(f"{run.trace_id} is a candidate's run; capture its operation, {run.operation_id}")
    usable = _FIT_FOR_A_PATH.fullmatch(run.trace_id) and not id_taken
    return RecordedCase(
        id=run.trace_id if usable else digest(run.trace_id)[:16],
        input=run.input,
        source_trace_id=run.trace_id,
        recording=run,
        earlier=earlier,
    )


def _expecting_production(case: RecordedCase, run: Run, tools: ToolsConfig) -> RecordedCase:
    writes = [call for call in calls_to_compare(run, [], tools) if not tools.is_read(call.name)]
    return replace(case, expected=run.output, expected_writes=writes if run.complete else None)
