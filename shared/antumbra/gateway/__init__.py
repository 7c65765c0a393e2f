"""Answers a candidate's tool calls from the recording. It holds no way to run a write."""

from antumbra.gateway.gateway import CallLimitExceeded, Gateway, LiveRunner, ToolAnswer

__all__ = ["CallLimitExceeded", "Gateway", "LiveRunner", "ToolAnswer"]
