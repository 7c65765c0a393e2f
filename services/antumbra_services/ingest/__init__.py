"""Validates and redacts events and spans, and seals them into runs."""
