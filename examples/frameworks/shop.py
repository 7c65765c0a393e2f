"""The tools that the three example agents share. `refund` really appends to refunds.log."""

import os
from pathlib import Path

import antumbra

MODEL = os.environ["OPENAI_MODEL"]
INSTRUCTIONS = "You work at a shop's support desk. Look an order up before you refund it."

ORDERS = {"A1": {"item": "rain jacket", "paid": 129.0}, "A2": {"item": "head torch", "paid": 34.5}}


@antumbra.tool
def get_order(order_id: str) -> dict:
    """Look up an order."""
    if order_id not in ORDERS:
        raise antumbra.ToolError(f"there is no order {order_id}")
    return ORDERS[order_id]


@antumbra.tool
def refund(order_id: str, amount: float) -> dict:
    """Send money back to the customer."""
    with Path("refunds.log").open("a") as log:
        print(order_id, amount, file=log)
    return {"status": "refunded"}
