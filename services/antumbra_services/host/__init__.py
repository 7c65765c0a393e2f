"""The process that hosts workers: its Redis, its port and its signals."""
