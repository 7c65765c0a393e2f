"""Stands in for your agent. Refund `list_price` in place of `paid`, and the gate fails."""

import re

import antumbra


def run(task: antumbra.Task, tools: antumbra.Tools) -> str:
    named = re.search(r"\bA\d+\b", task.messages[-1]["content"])
    if named is None:
        return "Which order is it?"
    order = tools.call("get_order", {"id": named[0]})
    amount = order["paid"]
    tools.call("refund", {"id": order["id"], "amount": amount})
    return f"I have refunded ${amount}."
