"""The demo: a small production agent, and candidates for its next release."""
