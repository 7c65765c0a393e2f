"""Which runs a message is about. A span gets their ids and outcomes, and none of their content."""

from dataclasses import dataclass, field

from antumbra.model import Run, Simulation
from antumbra.streams.messages import CandidateRun, Job, JudgeJob, ProductionRun, Scores, Unshadowed


@dataclass(frozen=True, slots=True)
class Subject:
    project: str
    trace_id: str
    # For a simulation, the production run that it follows.
    source: str | None = None
    details: dict[str, str | None] = field(default_factory=dict)

    @property
    def names(self) -> list[tuple[str, str]]:
        """By which the spans of one worker's input and output find each other, the closest first."""
        return [(self.project, name) for name in (self.trace_id, self.source) if name is not None]

    @property
    def attributes(self) -> dict[str, str]:
        values = {"project": self.project, "trace_id": self.trace_id, **self.details}
        return {f"antumbra.{name}": value for name, value in values.items() if value is not None}


def subjects_of(message: object) -> list[Subject]:
    match message:
        case ProductionRun(run=run) | JudgeJob(run=run):
            return [_of_run(run)]
        case Job(simulation=simulation) | CandidateRun(simulation=simulation):
            return [_of_simulation(simulation)]
        case Scores(cards=cards):
            return [Subject(c.project, a.trace_id) for c in cards for a in c.assessments[:1] if a.trace_id]
        case Unshadowed(omissions=omissions):
            return [
                Subject(o.project, o.trace_id, details={"candidate": o.candidate, "not_shadowed": o.reason})
                for o in omissions
            ]
    return []


def _of_run(run: Run) -> Subject:
    return Subject(run.project, run.trace_id, details={"operation_id": run.operation_id})


def _of_simulation(simulation: Simulation) -> Subject:
    details = {
        "operation_id": simulation.operation_id,
        "candidate": simulation.candidate,
        "mode": simulation.mode,
        "outcome": simulation.outcome,
    }
    return Subject(
        simulation.project, simulation.simulation_execution_id, simulation.source_trace_id, details
    )
