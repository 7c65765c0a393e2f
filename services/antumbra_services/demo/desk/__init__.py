"""A support desk for a small outdoor shop: the agent that `antumbra demo` records and shadows."""
