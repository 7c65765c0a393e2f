"""Runs candidates on request: incident replays and sweeps."""
