"""Audit events: their shape, their limits, and how they become a run."""
