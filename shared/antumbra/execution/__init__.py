"""Runs a candidate against a recording. The shadow and replay workers share it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from antumbra.execution.executor import Executor

__all__ = ["Executor"]


def __getattr__(name: str) -> object:
    # Every child process imports this package, and needs none of the worker's side of it.
    if name != "Executor":
        raise AttributeError(name)
    from antumbra.execution.executor import Executor

    return Executor
