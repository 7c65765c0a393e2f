"""Candidates and scorers for the tests of the regression loop. Production refunds the list price."""

import asyncio
import itertools
import threading
from pathlib import Path

_tries = itertools.count()


def _refund(task, tools, field):
    asked = task.messages[-1]["content"]
    if not asked.startswith("Refund"):
        return f"You said: {asked}"
    order = tools.call("get_order", {"id": asked.split()[-1]})
    tools.call("refund", {"id": order["id"], "amount": order[field]})
    return f"Refunded {order[field]}."


def buggy(task, tools):
    return _refund(task, tools, "price")


def fixed(task, tools):
    return _refund(task, tools, "paid")


def crashing(task, tools):
    raise RuntimeError("out of order")


async def curious(task, tools):
    try:
        await tools.acall("get_weather", {})
    except Exception:
        return "No idea."


async def flaky(task, tools):
    return "yes" if next(_tries) % 2 else "no"


async def held(task, tools):
    """Notes each start, and answers once the file that the input names exists."""
    release = Path(task.messages[-1]["content"].split("#")[0])
    with release.with_suffix(".starts").open("a") as starts:
        starts.write(task.simulation_execution_id + "\n")
    while not release.exists():
        await asyncio.sleep(0.02)
    return "ok"


def short(context):
    return len(context.answer) < 20


def stuck(context):
    threading.Event().wait()
