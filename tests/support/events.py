from datetime import UTC, datetime, timedelta


def operation(operation_id, *calls, asked="Hello", answer="Done.", at=None, **started):
    """The audit events of one operation. Each call is (name, arguments, result)."""
    at = at or datetime.now(UTC)
    bodies = [
        {"type": "operation.started", "input": asked, **started},
        *(
            {"type": "tool.called", "name": n, "arguments": a, "result": r, "durationMs": 5}
            for n, a, r in calls
        ),
        {"type": "operation.completed", "output": answer},
    ]
    return [
        {
            "operationId": operation_id,
            "seq": seq,
            "timestamp": (at + timedelta(milliseconds=10 * seq)).isoformat(),
            **body,
        }
        for seq, body in enumerate(bodies)
    ]
