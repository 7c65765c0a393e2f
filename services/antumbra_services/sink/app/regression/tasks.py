"""What a sweep does for its cases. Each task follows from what is stored, so a restart finds the same."""

from dataclasses import dataclass
from uuid import UUID

from msgspec.structs import replace

from antumbra.model import Run, ToolCall
from antumbra.model.case import RecordedCase
from antumbra.scorers import SAME_WRITES
from antumbra.streams.messages import Job, Plan
from antumbra.values import digest
from antumbra_services.sink.app.regression.case_rows import recorded_case
from antumbra_services.sink.app.regression.recordings import earlier_calls
from antumbra_services.sink.app.regression.sweeps import Sweep
from antumbra_services.sink.app.replays import new_simulation
from antumbra_services.sink.app.runs import decode_run
from antumbra_services.sink.store.database import Session, among, as_json
from antumbra_services.sink.store.records import run_key


@dataclass(eq=False)
class Task:
    position: int
    plan: Plan
    recording: Run
    # None where the recording itself is scored, as the baseline.
    job: Job | None
    sends: int = 0


def load_tasks(session: Session, sweep: Sweep, start: int, end: int) -> list[Task]:
    rows = session.rows(
        "SELECT position, body, recording, earlier FROM sweep_inputs "
        "WHERE sweep_id = ? AND position >= ? AND position < ? ORDER BY position",
        [sweep.id, start, end],
    )
    if sweep.dataset_id is not None:
        cases = [recorded_case(row) for row in rows]
    else:
        runs = [decode_run(row["recording"]) for row in rows]
        cases = [
            RecordedCase(id=run.trace_id, input=run.input, recording=run, earlier=earlier)
            for run, earlier in zip(runs, earlier_calls(session, sweep.project, runs), strict=True)
        ]
    return [
        task for row, case in zip(rows, cases, strict=True) for task in _tasks(sweep, row["position"], case)
    ]


def unscored(session: Session, sweep: Sweep, tasks: list[Task]) -> list[list[str]]:
    """For each task, the scorers that have stored nothing yet."""
    found = session.execute(
        "SELECT experiment_id, case_id, repeat, list(scorer_id) FROM score_records "
        f"WHERE experiment_id IN (?, ?) AND case_id IN {among(kind='VARCHAR')} GROUP BY ALL",
        [sweep.experiment_id, sweep.baseline_experiment_id, as_json({task.plan.case_id for task in tasks})],
    )
    stored = {tuple(row[:3]): row[3] for row in found}
    return [
        [
            name
            for name in plan.scorers
            if name not in stored.get((plan.experiment_id, plan.case_id, plan.repeat), ())
        ]
        for plan in (task.plan for task in tasks)
    ]


def finished(session: Session, sweep: Sweep, tasks: list[Task]) -> set[Task]:
    """Those whose scores and simulation are all stored."""
    scored = [
        task for task, missing in zip(tasks, unscored(session, sweep, tasks), strict=True) if not missing
    ]
    keys = {task: simulation_key(task.job) for task in scored if task.job}
    found = session.execute(
        f"SELECT key FROM simulation_records WHERE sweep_id = ? AND key IN {among()}",
        [sweep.id, as_json(list(keys.values()))],
    )
    stored = {key.hex for (key,) in found}
    return {task for task in scored if task not in keys or keys[task] in stored}


def simulation_key(job: Job) -> str:
    return run_key(job.simulation.project, job.simulation.simulation_execution_id)


def _tasks(sweep: Sweep, position: int, case: RecordedCase) -> list[Task]:
    plan, recording = _plan(sweep, case), _recording(sweep, case)
    versions = [(sweep.candidate, sweep.experiment_id)]
    if sweep.baseline_kind == "candidate":
        versions.append((sweep.baseline, sweep.baseline_experiment_id or ""))
    tasks = []
    for candidate, experiment_id in versions:
        for repeat in range(sweep.repeats):
            own = replace(plan, experiment_id=experiment_id, repeat=repeat)
            tasks.append(Task(position, own, recording, _job(candidate, own, recording, case.earlier)))
    # Production never saw an input that was edited or typed.
    if sweep.baseline_kind == "production" and case.recording and case.recording.input == case.input:
        scorers = [name for name in plan.scorers if name != SAME_WRITES or not plan.production_writes]
        own = replace(plan, scorers=scorers, experiment_id=sweep.baseline_experiment_id, repeat=0)
        tasks.append(Task(position, own, recording, None))
    return tasks


def _plan(sweep: Sweep, case: RecordedCase) -> Plan:
    config = dict(sweep.config)
    if case.expected is not None:  # `contains` would prefer everybody's needle to this case's answer.
        config.pop("needle", None)
    return Plan(
        scorers=list(dict.fromkeys([*sweep.scorers, *case.checks, SAME_WRITES])),
        config=config | case.config,
        expected=case.expected,
        expected_writes=case.expected_writes,
        production_writes=sweep.dataset_id is None,
        sweep_id=sweep.id,
        case_id=case.id,
    )


def _recording(sweep: Sweep, case: RecordedCase) -> Run:
    """Without one, every read misses unless it has a fixture or is live, and every write is intercepted."""
    if case.recording is not None:
        return replace(case.recording, input=case.input)
    name = f"case:{case.id}"
    return Run(
        project=sweep.project,
        trace_id=name,
        operation_id=name,
        started_at=sweep.created_at,
        input=case.input,
        metadata=case.metadata,
    )


def _job(candidate: str, plan: Plan, recording: Run, earlier: list[ToolCall]) -> Job:
    simulation = replace(
        new_simulation(recording, candidate, "sweep", repeat=plan.repeat or 0),
        simulation_execution_id=str(UUID(digest(plan.experiment_id, plan.case_id, plan.repeat), version=4)),
        sweep_id=plan.sweep_id,
        case_id=plan.case_id,
    )
    return Job(simulation=simulation, recording=recording, earlier=earlier, plan=plan)
