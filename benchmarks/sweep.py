"""Whether a sweep's time grows in step with its cases. Needs `redis-server`.

Run: python -m benchmarks.sweep
"""

import sys
import time

from benchmarks.rig import rig

SMALL, LARGE = 1_000, 10_000
LIMIT = 12

CONFIG = '[tools]\nread = ["get_*"]\n[candidates.instant]\npython = "instant:run"\n'
CANDIDATE = """
def run(task, tools):
    return tools.call("get_order", {"id": "A1"})["status"]
"""


def case(number: int) -> dict:
    order = {"status": "shipped", "lines": [{"sku": n, "name": "rain jacket, size M"} for n in range(32)]}
    span = {"kind": "tool_call", "name": "get_order", "status": "ok", "input": {"id": "A1"}, "output": order}
    recording = {
        "project": "default",
        "trace_id": f"op-{number}",
        "operation_id": f"op-{number}",
        "started_at": "2026-01-01T00:00:00Z",
        "input": f"Where is my order? ({number})",
        "output": "shipped",
        "spans": [span],
    }
    return {"expected": "shipped", "recording": recording}


def seconds_for(server, cases: int) -> float:
    """From the request to the gate's decision, with production's recordings scored as the baseline."""
    dataset = server.post("/v1/api/datasets", {"name": str(cases)})["id"]
    for start in range(0, cases, 1000):
        server.post(f"/v1/api/datasets/{dataset}/items", [*map(case, range(start, min(cases, start + 1000)))])
    began = time.perf_counter()
    sweep = server.post("/v1/api/sweeps", {"candidate": "instant", "dataset": dataset})
    while (sweep := server.get(f"/v1/api/sweeps/{sweep['id']}"))["status"] == "running":
        time.sleep(0.1)
    assert (sweep["gate"], sweep["outcomes"]["same"]) == ("passed", cases), sweep["reason"]
    return time.perf_counter() - began


def main() -> int:
    with rig(CONFIG, lambda folder: (folder / "instant.py").write_text(CANDIDATE)) as (server, _):
        seconds_for(server, 100)  # Starts the candidate's process and loads SciPy.
        small, large = seconds_for(server, SMALL), seconds_for(server, LARGE)
    print(f"{SMALL:,} cases: {small:.1f} s; {LARGE:,} cases: {large:.1f} s; ratio {large / small:.1f}")
    return 0 if large / small <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
