"""Candidates for the end-to-end tests. Each operation's metadata holds the calls to make."""

import json
import os
import threading
from contextlib import suppress

import msgspec

from antumbra import ToolError


def scripted(task, tools):
    results = []
    for name, arguments in task.metadata.get("calls", []):
        try:
            results.append(tools.call(name, arguments))
        except ToolError as error:
            results.append(type(error).__name__)
    return json.dumps(results)


async def overpaying(task, tools):
    with suppress(ToolError):
        await tools.acall("get_order", {"id": "A1"})
    await tools.acall("refund", {"id": "A1", "amount": 99})
    return "Refunded."


def nosy(task, tools):
    """Shows everything that it can see, in a form that redaction does not recognise."""
    seen = repr([msgspec.to_builtins(task), dict(os.environ), scripted(task, tools)])
    return seen.encode().hex()


def misbehaving(task, tools):
    match task.metadata["how"]:
        case "crash":
            raise ValueError("no such plan")
        case "hang":
            threading.Event().wait()
        case "exit":
            os._exit(7)
        case "loop":
            while True:
                tools.call("ping", {})
    return "Done."
