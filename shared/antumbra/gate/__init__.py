"""Decides whether a candidate may ship, and writes that up for CI."""

from antumbra.config.sweeps import DEFAULT_MIN_COVERAGE, Rule
from antumbra.gate.cases import CaseResult, check_case
from antumbra.gate.decision import Check, Decision, decide
from antumbra.gate.junit import render_junit
from antumbra.gate.markdown import render_markdown

__all__ = [
    "DEFAULT_MIN_COVERAGE",
    "CaseResult",
    "Check",
    "Decision",
    "Rule",
    "check_case",
    "decide",
    "render_junit",
    "render_markdown",
]
