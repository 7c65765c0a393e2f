"""The records that flow through the pipeline. Plain data: no Redis, DuckDB or HTTP."""

from antumbra.model.run import (
    DEFAULT_PROJECT,
    LLM_CALL,
    TOOL_CALL,
    ProjectName,
    ReplayBlocker,
    Run,
    Source,
    Span,
    ToolCall,
    total,
)
from antumbra.model.score import Score, Skipped
from antumbra.model.simulation import (
    OUTCOMES,
    ArgumentChange,
    Call,
    Divergence,
    Miss,
    Mode,
    Outcome,
    Simulation,
    WriteChange,
)

__all__ = [
    "DEFAULT_PROJECT",
    "LLM_CALL",
    "OUTCOMES",
    "TOOL_CALL",
    "ArgumentChange",
    "Call",
    "Divergence",
    "Miss",
    "Mode",
    "Outcome",
    "ProjectName",
    "ReplayBlocker",
    "Run",
    "Score",
    "Simulation",
    "Skipped",
    "Source",
    "Span",
    "ToolCall",
    "WriteChange",
    "total",
]
