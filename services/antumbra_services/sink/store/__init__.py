"""The DuckDB file: its schema, and the one writer."""
