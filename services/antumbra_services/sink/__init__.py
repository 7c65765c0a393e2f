"""Stores everything in DuckDB, and serves the API and the pages."""
