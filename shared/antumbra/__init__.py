"""Antumbra's public API. Every name that is not listed here is private."""

from antumbra.candidate import Answer, Task, Tools
from antumbra.errors import AntumbraError, ToolError, ToolMiss
from antumbra.model import Run, Span

__all__ = ["Answer", "AntumbraError", "Run", "Span", "Task", "ToolError", "ToolMiss", "Tools"]
