"""Asks a language model whether a run meets a criterion from the configuration."""

from antumbra.judge.judge import Judge

__all__ = ["Judge"]
