"""An experiment's scores, as the comparison and the gate take them."""

from collections import defaultdict

from msgspec import Struct

from antumbra.gate import CaseResult, check_case
from antumbra.statistics import Observation
from antumbra_services.common.assessing import does_not_apply
from antumbra_services.sink.app.regression.experiments import Experiment
from antumbra_services.sink.app.regression.sweeps import Sweep, stored_sweep
from antumbra_services.sink.store.database import Row, Session, among, as_json

_FIELDS = "s.scorer_id, s.value, s.scorer_version, s.reason, s.repeat"
# Scoring a run again under other settings replaces the earlier result, and is no repeat.
_LATEST = """
QUALIFY row_number() OVER (
    PARTITION BY s.scorer_id, s.scorer_version, s.trace_id, s.case_id, s.repeat
    ORDER BY s.value IS NULL, s.stored_at DESC, s.key
) = 1
"""
_OF_RUNS = f"""
WITH chosen AS MATERIALIZED (SELECT * FROM score_records s WHERE {{where}} {_LATEST}),
sources AS (
    SELECT key, operation_id, conversation_id, input_digest_of(body) AS input_digest
    FROM run_records WHERE key IN (SELECT run_key FROM chosen)
)
SELECT {_FIELDS}, s.case_id, coalesce(r.operation_id, s.trace_id) AS operation_id,
       conversation_id, input_digest
FROM chosen s LEFT JOIN sources r ON r.key = s.run_key ORDER BY s.key
"""
_OF_SWEEP = f"""
SELECT {_FIELDS}, s.case_id, coalesce(c.operation_id, s.case_id) AS operation_id,
       conversation_id, input_digest
FROM score_records s LEFT JOIN sweep_cases c ON c.sweep_id = $sweep AND c.case_id = s.case_id
WHERE s.experiment_id = $experiment ORDER BY s.key
"""


class Side(Struct, frozen=True):
    """One of the two versions that are compared."""

    scores: list[Observation]
    sweep: Sweep | None = None
    # Rows of `sweep_cases`, or of the dataset cases that posted scores speak of.
    cases: list[Row] = []

    @property
    def observations(self) -> list[Observation]:
        """A scorer that does not apply to a case is no gap in the coverage."""
        return [one for one in self.scores if _applies(one)]

    def observations_against(self, baseline: list[Observation]) -> list[Observation]:
        """It is a gap after all where the baseline has a score, and this side has one for other cases."""
        used = {one.scorer_id for one in self.scores if one.value is not None}
        if not (skips := [one for one in self.scores if one.scorer_id in used and not _applies(one)]):
            return self.observations
        measured = {link for one in baseline if one.value is not None for link in _links(one)}
        return self.observations + [one for one in skips if not measured.isdisjoint(_links(one))]

    @property
    def case_results(self) -> list[CaseResult]:
        scores: defaultdict[tuple[str | None, str], list[Observation]] = defaultdict(list)
        for one in self.scores:
            scores[one.case_id, one.scorer_id].append(one)

        def result(case: Row) -> CaseResult:
            expectations = [
                one
                for name in case["checks"]
                for one in scores[case["case_id"], name]
                or [Observation(scorer_id=name, value=None, reason="it was never scored")]
            ]
            return check_case(case["case_id"], expectations, pinned=case["pinned"])

        return [result(case) for case in self.cases]


def side_of(session: Session, project: str, experiment: Experiment) -> Side:
    if experiment.sweep_id is None:
        rows = session.rows(_OF_RUNS.format(where="experiment_id = ?"), [experiment.id])
        return Side([Observation(**row) for row in rows], None, _cases_scored(session, project, experiment))
    sweep = stored_sweep(session, project, experiment.sweep_id)
    rows = session.rows(_OF_SWEEP, {"sweep": sweep.id, "experiment": experiment.id})
    cases = session.rows("SELECT * FROM sweep_cases WHERE sweep_id = ? ORDER BY position", [sweep.id])
    if sweep.status != "done" and (experiment.id == sweep.id or sweep.baseline_kind == "candidate"):
        rows += _not_reached(sweep, cases, rows)
    if sweep.dataset_id is None:  # Recent runs are a sample of traffic, and no cases to be met.
        rows, cases = [row | {"case_id": None} for row in rows], []
    return Side([Observation(**row) for row in rows], sweep, cases)


def production_side(session: Session, project: str, candidate: Side) -> Side:
    """What production scored live, on the operations that the candidate faced and no others."""
    operations = {one.operation_id for one in candidate.scores} - {None}
    where = (
        "experiment_id IS NULL AND run_key IN (SELECT key FROM run_records "
        f"WHERE project = ? AND candidate IS NULL AND operation_id IN {among(kind='VARCHAR')})"
    )
    rows = session.rows(_OF_RUNS.format(where=where), [project, as_json(operations)])
    return Side([Observation(**row) for row in rows])


def _applies(one: Observation) -> bool:
    return one.value is not None or not does_not_apply(one.reason)


def _links(one: Observation) -> list[tuple[str, str]]:
    """What it could be paired by."""
    names = [one.case_id] if one.case_id else [one.operation_id, one.input_digest]
    return [(one.scorer_id, name) for name in names if name]


def _not_reached(sweep: Sweep, cases: list[Row], rows: list[Row]) -> list[Row]:
    scored = {(row["case_id"], row["repeat"], row["scorer_id"]) for row in rows}
    inapplicable = {
        row["scorer_id"] for row in rows if row["value"] is None and does_not_apply(row["reason"])
    }
    return [
        {name: case[name] for name in ("case_id", "operation_id", "conversation_id", "input_digest")}
        | {"scorer_id": name, "value": None, "repeat": repeat, "reason": f"the sweep is {sweep.status}"}
        for case in cases
        for name in sorted({*sweep.scorers} - inapplicable | {*case["checks"]})
        for repeat in range(sweep.repeats)
        if (case["case_id"], repeat, name) not in scored
    ]


def _cases_scored(session: Session, project: str, experiment: Experiment) -> list[Row]:
    """Scores computed elsewhere face a dataset's case if they carry its id and check its expectation."""
    return session.rows(
        "SELECT DISTINCT ON (c.id) c.id AS case_id, c.pinned, c.checks FROM case_records c "
        "SEMI JOIN score_records s "
        "ON s.experiment_id = ? AND s.case_id = c.id AND list_contains(c.checks, s.scorer_id) "
        "WHERE c.project = ? ORDER BY c.id, c.pinned DESC",
        [experiment.id, project],
    )
