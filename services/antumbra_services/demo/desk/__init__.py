"""A support desk for a small outdoor shop: the agent that `antumbra demo` records and shadows."""

# For `[tools] read`. The rest (`refund`, `cancel_order`, `change_address`, `escalate`) are writes.
READ_TOOLS = ["get_*", "search_*"]
