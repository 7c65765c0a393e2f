"""Scores production and candidate runs alike."""
