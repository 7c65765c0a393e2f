"""Runs candidates on a sample of live traffic."""
