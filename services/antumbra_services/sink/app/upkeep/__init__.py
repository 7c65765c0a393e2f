"""The functions that keep an installation healthy."""
