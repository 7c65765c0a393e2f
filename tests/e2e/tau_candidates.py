"""Candidates that repeat the calls of the tau1 transcripts, which they read for themselves."""

import json
from functools import cache
from pathlib import Path


@cache
def turns():
    found = {}
    for record in json.loads(Path(__file__).with_name("tau1.json").read_text()):
        for index, message in enumerate(record["traj"]):
            if message["role"] == "user":
                calls = found[record["task_id"], record["trial"], index + 1] = []
            for request in message.get("tool_calls") or []:
                calls.append((request["function"]["name"], json.loads(request["function"]["arguments"])))
    return found


def faithful(task, tools, leave_out=None):
    for name, arguments in turns()[task.metadata["task_id"], task.metadata["trial"], len(task.messages)]:
        if name != leave_out:
            tools.call(name, arguments)
    return "Done."


def never_cancels(task, tools):
    return faithful(task, tools, leave_out="cancel_reservation")
